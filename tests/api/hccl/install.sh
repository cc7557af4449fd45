#!/usr/bin/env bash
source "$(dirname "$0")/../../end_to_end/package/support.sh"
consumer=$(realpath "$(dirname "$0")/consumer")
read -ra link_flags <<<"$CXXFLAGS"

expect_sample_works() {
  HCCL_SOCKET_IFNAME='=lo' ASCEND_RT_VISIBLE_DEVICES=0,1,2 expect_status 0 "$1"
  expect_equal "$(xargs <out)" "rank 0: 3 6 9 12 rank 1: 3 6 9 12 rank 2: 3 6 9 12"
}

test_hccl_find_package() {
  install_and_move
  expect_status 0 "$CMAKE" -S "$consumer" -B build -DCMAKE_PREFIX_PATH="$prefix" -G "$GENERATOR" \
    -DSAMPLE="$SAMPLE" -DCMAKE_EXE_LINKER_FLAGS="$CXXFLAGS"
  expect_status 0 "$CMAKE" --build build
  expect_sample_works build/sample
}

test_hccl_pkg_config() {
  install_and_move
  export PKG_CONFIG_LIBDIR=$prefix/$LIB/pkgconfig
  read -ra flags <<<"$(pkg-config --cflags --libs troupe-hccl)"
  expect_status 0 "$CC" -std=c11 -Wall -Wextra -Wpedantic -Werror "$SAMPLE" "${flags[@]}" "${link_flags[@]}" -pthread \
    -o sample -Wl,-rpath,"$(pkg-config --variable=libdir troupe-hccl)"
  expect_sample_works ./sample
}

test_hccl_headers_stand_alone_and_shadow_nothing() {
  install_and_move
  expect_equal "$(cd "$prefix/include" && echo *)" "troupe troupe-hccl troupe-mpi"
  expect_equal "$(find "$prefix" -name 'libhccl*' -o -name 'libascendcl*')" ""
  for header in "$prefix"/include/troupe-hccl/*/*.h; do
    printf '#include "%s"\nint main(void) { return 0; }\n' "$header" >alone.c
    expect_status 0 "$CC" -std=c99 -Wall -Wextra -Wpedantic -Wstrict-prototypes -Werror -fsyntax-only \
      -I "$prefix/include/troupe-hccl" alone.c
  done
}

test_hccl_exports_what_it_declares() {
  install_and_move
  nm --dynamic --defined-only "$prefix/$LIB/libtroupe_hccl.so" | awk '$2 != "A" { print $3 }' | sort >exported
  grep -rohE '\b(Hccl|Hcomm|acl)[A-Za-z]+\(' "$prefix/include/troupe-hccl" | tr -d '(' | sort -u >declared
  expect_in declared HcclAllReduce
  expect_status 0 diff declared exported
}

run_test "$@"
