#!/usr/bin/env bash
# `troupe run --mpi` and `troupe mpi` with programs that were linked to another MPI library.
programs=$(realpath "$(dirname "$0")/programs")
source "$(dirname "$0")/../support/common.sh"

compile() { expect_status 0 "$CC" -I"$HEADER_FOLDER" -I"$GENERATED_FOLDER" "$@"; }

make_other_mpi() {
  mkdir -p other
  compile -shared -fPIC "$programs/other_mpi.c" -Wl,-soname,"$1" -o "other/$1"
}

# link_hello SONAME [FLAG...] gives the program a DT_RPATH, which takes precedence over LD_LIBRARY_PATH.
link_hello() {
  make_other_mpi "$1"
  compile "$programs/hello.c" "${@:2}" "other/$1" -Wl,--disable-new-dtags,-rpath,"$PWD/other" -o hello
  expect_status 0 ./hello
  expect_in out "1 ranks on other"
}

expect_two_ranks_on_troupe() {
  expect_status 0 troupe run --mpi -n 2 -- "$@"
  expect_equal "$(uniq -c out | xargs)" "2 2 ranks on Troupe"
}

test_wins_over_an_rpath_by_either_name() {
  for soname in libmpi.so.12 libmpich.so.12; do
    link_hello $soname
    expect_two_ranks_on_troupe ./hello
  done
}

# make_fortran_library SOURCE also makes the MPI library that goes with it.
make_fortran_library() {
  make_other_mpi libmpi.so.12
  compile -shared -fPIC -x c - -Wl,-soname,libmpifort.so.12,-z,now -o other/libmpifort.so.12 <<<"$1"
}

test_a_c_program_may_be_linked_to_intels_fortran_library_even_if_that_is_missing() {
  make_fortran_library 'extern int impi_malloc; int* allocator = &impi_malloc;'
  compile "$programs/hello.c" -Wl,--no-as-needed,--allow-shlib-undefined,-rpath,"$PWD/other" \
    other/libmpifort.so.12 other/libmpi.so.12 -o hello
  expect_two_ranks_on_troupe ./hello
  rm other/libmpifort.so.12
  expect_two_ranks_on_troupe ./hello
}

test_mpichs_fortran_library_is_kept_and_its_internal_calls_end_the_job() {
  make_fortran_library 'void MPII_Comm_get_attr(void); void mpi_attr_get_(void) { MPII_Comm_get_attr(); }'
  echo 'void mpi_attr_get_(void); int main(void) { mpi_attr_get_(); }' >fortran.c
  compile fortran.c -Wl,--no-as-needed,--allow-shlib-undefined,-z,now,-rpath,"$PWD/other" other/* -o fortran
  expect_status 1 troupe mpi -- ./fortran
  expect_in err "does not implement attributes in Fortran"
}

test_reaches_a_program_that_a_script_starts() {
  link_hello libmpi.so.12
  expect_two_ranks_on_troupe sh -c 'cd other && LD_LIBRARY_PATH=. ../hello'
}

test_wins_over_a_full_path() {
  make_other_mpi libmpi.so
  compile "$programs/open_library.c" -ldl -o open_library
  expect_equal "$(./open_library "$PWD/other/libmpi.so")" other
  expect_equal "$(troupe mpi -- ./open_library "$PWD/other/libmpi.so")" Troupe
}

test_a_profiler_sees_each_of_the_programs_calls_and_no_others() {
  make_other_mpi libmpi.so.12
  compile -shared -fPIC "$programs/profiler.c" other/libmpi.so.12 -Wl,-rpath,"$PWD/other" -o profiler.so
  for linked in "$PWD/profiler.so" "$programs/profiler.c"; do
    link_hello libmpi.so.12 "$linked"
    expect_two_ranks_on_troupe ./hello
    expect_equal "$(xargs <err)" "profiled profiled"
  done
  link_hello libmpi.so.12
  expect_two_ranks_on_troupe env LD_PRELOAD=./profiler.so ./hello
  expect_equal "$(xargs <err)" "profiled profiled"
}

test_another_interface_is_refused_by_name() {
  link_hello libmpi.so.40
  expect_status 127 troupe run --mpi -n 2 -- ./hello
  expect_in err "libmpi.so.40, which does not have MPICH's binary interface"
  expect_equal "$(<out)" ""
}

test_other_programs_load_neither_troupe_nor_the_cxx_runtime() {
  expect_status 0 troupe run --mpi -n 1 -- cat /proc/self/maps
  expect_in out libtroupe_mpi_redirect
  for library in libmpi.so libtroupe.so libstdc++; do expect_not_in out $library; done
}

test_a_library_may_have_as_much_static_thread_local_storage_as_an_allocator() {
  echo '__thread char cache[4000]; char* get(void) { return cache; }' >allocator.c
  compile -shared -fPIC -ftls-model=initial-exec allocator.c -o allocator.so
  link_hello libmpi.so.12 -Wl,--no-as-needed "$PWD/allocator.so"
  expect_two_ranks_on_troupe ./hello
}

test_the_users_settings_are_kept_and_nesting_adds_nothing() {
  GLIBC_TUNABLES=glibc.malloc.arena_max=2 expect_status 0 troupe mpi troupe mpi -- printenv GLIBC_TUNABLES LD_AUDIT
  grep -qE '^[^:]+:glibc.malloc.arena_max=2$' out || fail "the user's tunable is not last"
  grep -qE '^/[^:]+/libtroupe_mpi_redirect.so$' out || fail "the auditor is not there exactly once"
}

test_ranks_that_are_started_by_hand_form_a_job() {
  link_hello libmpi.so.12
  export WORLD_SIZE=2 TROUPE_ROOT=@troupe-test-$$
  RANK=1 troupe mpi -- ./hello >other_rank &
  RANK=0 expect_status 0 troupe mpi -- ./hello
  expect_exit_of 0 $!
  expect_equal "$(uniq -c <(cat out other_rank) | xargs)" "2 2 ranks on Troupe"
}

test_a_program_with_no_launcher_is_a_job_of_one() {
  link_hello libmpi.so.12
  expect_status 0 troupe mpi -- ./hello
  expect_equal "$(cat out err)" "1 ranks on Troupe"
}

test_bad_usage_and_a_missing_library_are_named() {
  expect_refusal "name a program" mpi
  expect_status 127 troupe mpi -- ./missing
  expect_in err 'cannot start "./missing"'
  mkdir bin
  cp "$(command -v troupe)" bin
  expect_status 2 bin/troupe run --mpi -n 1 -- true
  expect_in err "Troupe's MPI library is not in $PWD/"
}

# Debian's NetPIPE sends every size up to the limit, plainly, preposted and synchronously, and checks the bytes.
test_netpipe_passes_its_integrity_check() {
  local netpipe=$TOOLS/usr/bin/NPmpich2 mode
  [[ -x $netpipe ]] || netpipe=$(command -v NPmpich2) || skip "./dev test could not download netpipe-mpich2"
  for mode in -i -ia -iS; do
    rm -f np.out
    expect_status 0 troupe run --mpi --no-bind -n 2 -- "$netpipe" $mode -n 3 -u 4194304
    (($(cat out err | grep -c 'Integrity check passed') >= 40)) || fail "too few sizes passed with $mode"
    ! grep -qi 'failed' out err || fail "a check failed with $mode"
  done
}

run_test "$@"
