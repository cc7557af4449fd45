#!/usr/bin/env bash
# The part of ./dev that runs mpi4py's own tests. It uses the Python environments of api/python/dev.sh.
# shellcheck disable=SC2154

mpi4py_version=4.1.2
mpi4py_dir=$python_dir/mpi4py-$mpi4py_version

# The module is PyPI's wheel, unchanged. The tests are only in the source package.
install_mpi4py() {
  # Once all is there, stay away from pip: CI runs `./dev python`, which changes the same environment, meanwhile.
  if [[ -x $tools/python && -d $mpi4py_dir/test ]]; then return; fi
  install_python_tools
  echo "dev: installing mpi4py $mpi4py_version and its tests" >&2
  rm -rf "$mpi4py_dir"
  "$tools/pip" install --quiet --root-user-action=ignore --only-binary mpi4py --target "$mpi4py_dir/wheel" \
    "mpi4py==$mpi4py_version"
  "$tools/pip" download --quiet --no-deps --no-binary mpi4py --dest "$mpi4py_dir" "mpi4py==$mpi4py_version"
  tar -xzf "$mpi4py_dir/mpi4py-$mpi4py_version.tar.gz" -C "$mpi4py_dir" --strip-components 1 \
    "mpi4py-$mpi4py_version/test"
}

test_mpi4py() {
  local ranks
  install_mpi4py
  for ranks in 1 2 3; do
    PYTHONPATH=$mpi4py_dir/wheel OMP_NUM_THREADS=1 TROUPE_TUNING=off TROUPE_RECORD=off \
      timeout --foreground 900 "$build_dir/bin/troupe" run --mpi --no-bind -n $ranks -- \
      "$tools/python" tests/mpi/mpi4py/run_tests.py "$mpi4py_dir/test" "$@"
  done
}
