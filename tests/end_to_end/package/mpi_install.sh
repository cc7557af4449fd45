#!/usr/bin/env bash
# Each documented way to build a program on an installed MPI library.
source "$(dirname "$0")/support.sh"
hello=$SOURCE/tests/mpi/programs/hello.c

install_with_a_space() {
  install_and_move
  mv "$prefix" "my troupe"
  prefix="$PWD/my troupe"
  PATH=$prefix/bin:$PATH
}

expect_hello_works() {
  expect_status 0 troupe run -n 2 "$@"
  expect_equal "$(uniq -c out | xargs)" "2 2 ranks on Troupe"
}

test_no_other_mpi_is_hidden() {
  install_and_move
  (cd "$prefix" && find . -name '*mpi*' ! -path '*troupe[-_]mpi*') >out
  expect_equal "$(<out)" ""
}

test_the_installed_program_redirects_to_the_installed_library() {
  install_with_a_space
  expect_status 0 troupe-mpicc "$hello" -o hello
  expect_status 0 troupe mpi -- ldd ./hello
  expect_in out "$prefix/$LIB/troupe-mpi/libmpi.so.12"
  expect_not_in out "$BUILD_DIR"
  expect_hello_works --mpi -- ./hello
  cmp "$prefix/$LIB"/troupe-mpi/libmpi{,ch}.so.12

  mv "$prefix" a:b
  expect_status 2 a:b/bin/troupe run --mpi -n 1 -- true
  expect_in err "no ':'"
}

test_wrappers_compile_and_link() {
  install_with_a_space
  ln -s "$prefix/bin/troupe-mpicc" mpicc
  expect_status 0 ./mpicc -c "$hello" -o "hello world.o"
  expect_status 0 ./mpicc "hello world.o" -o hello
  expect_hello_works ./hello
  MPICH_CXX="$CXX -Werror" expect_status 0 troupe-mpicxx -x c++ "$hello" -o hello
  expect_hello_works ./hello
  # autoconf identifies the compiler like this.
  expect_status 0 troupe-mpicc -v
}

test_wrappers_show_a_command_that_a_shell_can_run() {
  install_with_a_space
  # shellcheck disable=SC2016
  local odd='a "b" $(c) `d` \e;'
  expect_status 0 bash -c "$(troupe-mpicc -show "$hello" -o "$odd")"
  expect_hello_works "./$odd"
  expect_equal "$(MPICH_CC=clang troupe-mpicc -show -c a.c)" "clang -I\"$prefix/include/troupe-mpi\" -c a.c"
}

test_cmake_finds_it_as_a_target_and_as_an_mpi() {
  install_with_a_space
  expect_status 0 "$CMAKE" -S "$SOURCE/tests/end_to_end/package/mpi_consumer" -B build -G "$GENERATOR" \
    -DCMAKE_PREFIX_PATH="$prefix" -DMPI_C_COMPILER=troupe-mpicc -DMPI_CXX_COMPILER=troupe-mpicxx
  expect_status 0 "$CMAKE" --build build
  expect_hello_works build/by_target
  expect_hello_works build/by_find_mpi
}

test_pkg_config() {
  install_and_move
  read -ra flags <<<"$(PKG_CONFIG_LIBDIR=$prefix/$LIB/pkgconfig pkg-config --cflags --libs troupe-mpi)"
  expect_status 0 cc "$hello" "${flags[@]}" -o hello
  expect_hello_works ./hello
}

run_test "$@"
