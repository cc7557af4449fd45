#!/usr/bin/env bash
source "$(dirname "$0")/support.sh"
consumer=$(realpath "$(dirname "$0")/consumer")

expect_consumer_works() {
  expect_status 0 troupe run -n 3 -- "$1"
  expect_equal "$(uniq -c out | xargs)" "3 sum 6, bad root refused"
}

test_programs_run_after_a_move() {
  install_and_move
  for program in troupe troupe-sort troupe-train; do
    expect_status 0 ldd "$prefix/bin/$program"
    expect_in out "=> $prefix/"
  done
  expect_programs_work troupe run -n 4 --
}

test_pipelines_run_after_a_move() {
  install_and_move
  expect_status 0 "$prefix/bin/troupe-pgzip" "$TEXT" text.gz 2
  gunzip <text.gz | cmp - "$TEXT"
  expect_status 0 "$prefix/bin/troupe-histogram" "$TEXT" 2
  expect_in out "# $(wc -c <"$TEXT") bytes"
}

# Programs that were built against an earlier soname still load its files, and must not get this library.
test_leaves_the_libraries_of_an_earlier_soname() {
  mkdir -p "prefix/$LIB"
  for library in libtroupe libtroupe_hccl; do
    echo earlier >"prefix/$LIB/$library.so.1.0.0"
    ln -s $library.so.1.0.0 "prefix/$LIB/$library.so.1"
  done
  expect_status 0 "$CMAKE" --install "$BUILD_DIR" --prefix prefix --component Unspecified
  for library in libtroupe libtroupe_hccl; do
    echo earlier | cmp - "prefix/$LIB/$library.so.1"
    expect_status 0 readelf --dynamic "prefix/$LIB/$library.so"
  done
}

test_systemd_unit_names_the_installed_program() {
  local unit=lib/systemd/system/troupe-gateway@.service
  DESTDIR=$PWD/staged expect_status 0 "$CMAKE" --install "$BUILD_DIR" --prefix /opt/troupe --component Unspecified
  expect_in staged/opt/troupe/$unit 'ExecStart="/opt/troupe/bin/troupe" gateway /etc/troupe/%i.json'

  need systemd-analyze
  expect_status 0 "$CMAKE" --install "$BUILD_DIR" --prefix "50% off" --component Unspecified
  cp "50% off/$unit" troupe-gateway@left.service
  # This also checks that the program is there.
  expect_status 0 systemd-analyze verify ./troupe-gateway@left.service
  expect_not_in err troupe-gateway
}

test_find_package() {
  install_and_move
  expect_status 0 "$CMAKE" -S "$consumer" -B build -DCMAKE_PREFIX_PATH="$prefix" -G "$GENERATOR"
  expect_in build/CMakeCache.txt "Troupe_DIR:PATH=$prefix/"
  expect_status 0 "$CMAKE" --build build
  expect_consumer_works build/consumer
}

test_pkg_config() {
  install_and_move
  # With no other folder to search, a private dependency that leaked would be an error.
  export PKG_CONFIG_LIBDIR=$prefix/$LIB/pkgconfig
  expect_equal "$(pkg-config --modversion troupe)" "$VERSION"
  read -ra flags <<<"$CXXFLAGS $(pkg-config --cflags --libs troupe)"
  expect_status 0 "$CXX" -std=c++20 -Wall -Wextra -Werror "$consumer/main.cpp" "${flags[@]}" -o consumer \
    -Wl,-rpath,"$(pkg-config --variable=libdir troupe)"
  expect_consumer_works ./consumer
}

test_debian_package() {
  need dpkg-shlibdeps file
  expect_status 0 "$(dirname "$CMAKE")/cpack" --config "$BUILD_DIR/CPackConfig.cmake" -B . \
    -D CPACK_DEBIAN_COMPRESSION_TYPE=gzip -D "CPACK_INSTALL_CMAKE_PROJECTS=$BUILD_DIR;Troupe;Unspecified;/"
  dpkg-deb --raw-extract troupe_"$VERSION"_*.deb tree
  expect_in tree/DEBIAN/control libcaf-core
  # Listing libmpi here would let packages that were built for MPICH depend on this one.
  expect_equal "$(xargs <tree/DEBIAN/shlibs)" "libtroupe 2 troupe (>= $VERSION) libtroupe_hccl 2 troupe (>= $VERSION)"
  expect_in tree/DEBIAN/triggers ldconfig
  expect_status 0 tree/usr/bin/troupe-mpicc "$SOURCE/tests/mpi/programs/hello.c" -o hello
  expect_status 0 tree/usr/bin/troupe run --mpi -n 2 -- ./hello
  expect_in out "2 ranks on Troupe"
  expect_in tree/usr/lib/systemd/system/troupe-gateway@.service 'ExecStart="/usr/bin/troupe" gateway'
  expect_in tree/usr/lib/systemd/system/troupe-gateway@.service 'StateDirectory=troupe/%i'
  expect_status 0 tree/usr/bin/troupe bench all_reduce -p 2 -b 64 -e 64 -n 2 -w 1 -c 2
}

# The project is only configured, because building it would compile the library a second time.
test_as_part_of_another_project() {
  cat >CMakeLists.txt <<PROJECT
cmake_minimum_required(VERSION 3.25)
project(Outer LANGUAGES CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_subdirectory([[$SOURCE]] troupe)
include(CTest)
add_executable(consumer [[$consumer/main.cpp]])
target_link_libraries(consumer PRIVATE Troupe::troupe)
PROJECT
  need jq
  CXXFLAGS='' expect_status 0 "$CMAKE" -B build -G "$GENERATOR"
  expect_in build/CMakeCache.txt BUILD_TESTING:BOOL=ON
  jq -r '.[] | select(.command | test("/consumer.dir/")).command' build/compile_commands.json >theirs
  expect_in theirs "++20"
  expect_not_in theirs " -O3"
  expect_not_in theirs " -W"
  jq -r '.[] | select(.command | test("/consumer.dir/") | not).command' build/compile_commands.json >ours
  expect_equal "$(grep -c ' -O3' ours)" "$(wc -l <ours)"
  expect_not_in ours "$SOURCE/examples"
  expect_not_in ours "$SOURCE/tests"
}

test_exports_only_the_public_api() {
  install_and_move
  nm --dynamic --defined-only --demangle "$prefix/$LIB/libtroupe.so" | awk '$2 != "A"' | cut -d ' ' -f 3- >symbols
  expect_in symbols "troupe::Communicator::all_reduce"
  grep -vE '^((typeinfo|typeinfo name|vtable) for )?troupe::' symbols >out || true
  expect_equal "$(cat out)" ""
  grep -E 'caf::|asio::|hwy::|fmt::' symbols >out || true
  expect_equal "$(cat out)" ""
}

test_is_hardened() {
  install_and_move
  for file in "$prefix/$LIB/libtroupe.so" "$prefix/$LIB/troupe-mpi/libmpi.so" "$prefix"/bin/*; do
    # The compiler wrappers are scripts.
    [[ $file != */troupe-mpic* ]] || continue
    readelf --wide --segments --dynamic --dyn-syms "$file" >elf
    expect_in elf GNU_RELRO
    expect_in elf BIND_NOW
    expect_in elf __stack_chk_fail
    expect_not_in elf TEXTREL
    expect_not_in elf "$BUILD_DIR"
    expect_equal "$(awk '$1 == "GNU_STACK" { print $7 }' elf)" RW
  done
}

run_test "$@"
