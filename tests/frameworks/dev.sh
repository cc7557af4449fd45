#!/usr/bin/env bash
# `./dev frameworks`. ./dev sources this after api/python/dev.sh, which sets python_dir.
# shellcheck disable=SC2154

# The frameworks go in a venv on top of the newest PyTorch, so that the other tests run without them.
test_frameworks() {
  local venv=$python_dir/frameworks
  install_python_environments
  build_wheel
  # Make it again if the environment below it has changed, perhaps to another Python.
  if ! cmp -s "$python_dir/newest/made-with" "$venv/made-with"; then
    "$python_dir/newest/bin/python" -m venv --clear --system-site-packages "$venv"
    cp "$python_dir/newest/made-with" "$venv/made-with"
  fi
  "$venv/bin/pip" install --quiet --no-cache-dir 'accelerate==1.*' 'transformers==5.*' 'lightning==2.*' psutil
  "$venv/bin/pip" install --quiet --no-cache-dir --force-reinstall --no-deps "$python_dir"/dist/*.whl
  "$venv/bin/python" -B -m pytest -q tests/frameworks "$@"
}
