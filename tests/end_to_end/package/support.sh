# Helpers for the tests of an installed Troupe.
# shellcheck shell=bash
source "$(dirname "${BASH_SOURCE[0]}")/../../support/common.sh"

# Installs, moves the tree to $prefix, and puts its programs first on the PATH.
install_and_move() {
  # Naming the component keeps this from overwriting the manifest of a real install.
  expect_status 0 "$CMAKE" --install "$BUILD_DIR" --prefix "$PWD/first" --component Unspecified
  prefix=$PWD/moved
  mv first "$prefix"
  PATH=$prefix/bin:$PATH
  unset LD_LIBRARY_PATH
}

# Runs the installed programs. The arguments are a launcher's command line for four ranks.
expect_programs_work() {
  expect_status 0 "$@" troupe-sort "$TEXT" sorted
  sort "$TEXT" | cmp - sorted
  expect_status 0 "$@" troupe-train "$TEXT" 10
  expect_in out "identical replicas: 4"
  for op in all_reduce all_to_all; do
    expect_status 0 "$@" troupe bench $op -b 64 -e 4M -f 16 -n 2 -w 1 -c 2
    expect_in out "$op on 4 ranks"
    expect_equal "$(grep -c ' ok ' out)" 5
  done
}
