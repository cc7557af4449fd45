#!/usr/bin/env bash
# The Python half of ./dev, which sources it and sets build_dir and jobs.
# shellcheck disable=SC2154

python_dir=$(realpath -m "$build_dir/python")
wheel_build_dir=$(realpath -m "$build_dir")-wheel
# The environment with the oldest PyTorch also has the build and lint tools.
tools=$python_dir/oldest/bin

# Makes a conda environment, unless it is there with the same packages.
python_environment() {
  local prefix=$python_dir/$1
  shift
  [[ $(cat "$prefix/made-with" 2>/dev/null) != "$*" ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "dev: this needs micromamba, to get PyTorch's small CPU builds from conda-forge." \
      "Install it (https://mamba.readthedocs.io) and try again" >&2
    exit 1
  fi
  echo "dev: installing $*" >&2
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "$@" numpy scikit-learn pytest pip
  echo "$*" >"$prefix/made-with"
}

install_python_tools() {
  python_environment oldest python=3.12 'pytorch=2.10.*=cpu_generic*'
  "$tools/pip" install --quiet --root-user-action=ignore \
    'scikit-build-core>=1.2,<2' 'nanobind>=3.1,<4' 'ruff==0.17.*' 'mypy==2.5.*'
}

# Uses the main build's compiler and flags, so that ccache already has the library's objects.
build_wheel() {
  rm -rf "$python_dir/dist"
  CXX=${CXX:-c++} CMAKE_CXX_COMPILER_LAUNCHER=$(command -v ccache || true) CMAKE_BUILD_PARALLEL_LEVEL=$jobs \
    "$tools/pip" wheel --no-build-isolation --config-settings build-dir="$wheel_build_dir" \
    --wheel-dir "$python_dir/dist" .
}

install_python_environments() {
  install_python_tools
  python_environment newest python=3.13
  # conda-forge lags behind the releases. PyPI's build is several gigabytes, because it brings CUDA.
  "$python_dir/newest/bin/pip" install --quiet --root-user-action=ignore --no-cache-dir --no-compile 'torch==2.16.*'
}

test_python() {
  local name
  install_python_environments
  build_wheel
  for name in oldest newest; do
    "$python_dir/$name/bin/pip" install --quiet --root-user-action=ignore --force-reinstall "$python_dir"/dist/*.whl
    "$python_dir/$name/bin/pytest" -q "$@"
  done
}

lint_python() {
  install_python_environments
  "$tools/ruff" format --no-cache --check
  "$tools/ruff" check --no-cache
  "$tools/mypy" --cache-dir "$python_dir/mypy" --python-executable "$python_dir/newest/bin/python"
  build_wheel
  # The sources of the extension are compiled in batches, which are named after its target.
  run-clang-tidy-22 -p "$wheel_build_dir" -j "$jobs" -quiet /_native.dir/
}

format_python() {
  install_python_tools
  "$tools/ruff" format --no-cache
}
