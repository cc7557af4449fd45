#!/usr/bin/env bash
# The RDMA transport on Soft-RoCE. Each test boots one guest, and runs GoogleTest programs in it.
here=$(dirname "$(realpath "$0")")
source "$here/../../support/common.sh"

# Takes pairs of a program and a pattern. Each pattern must name some tests, and none of those may skip.
in_guest() {
  local status=0
  # shellcheck disable=SC2016  # the guest's shell expands these
  local script='tests=$1 && shift
    while (($#)); do "$tests/$1" --gtest_filter="$2" --gtest_color=no || exit && shift 2; done'
  (cd "$here" && LIMIT_S=1100 ../../support/guest.sh env TEST_TRANSPORT=verbs TROUPE_TUNING=off \
    bash -c "$script" guest "$TESTS" "$@") | tee log || status=$?
  ((status != 77)) || skip "no guest can run here"
  ((status == 0)) || fail "status $status in the guest"
  expect_not_in log "[  SKIPPED ]"
  expect_equal "$(grep -c '^\[  PASSED  \] [1-9]' log)" $(($# / 2))
}

test_links_and_jobs() {
  in_guest transport/verbs/verbs_link_test '*/verbs' transport/verbs/verbs_job_test 'RdmaJobs.*'
}

test_fabric() {
  in_guest transport/verbs/verbs_job_test 'RdmaFabric.*'
}

test_collectives() {
  in_guest transport/verbs/verbs_job_test 'In/RdmaCollectives.*' \
    api/api_test 'In/Collectives.*/verbs_direct-*.RandomCalls*:*.EveryAlgorithm*'
}

test_windows() {
  in_guest api/api_test 'In/Windows.*/verbs_direct' api/api_test 'In/OneSided.*' api/api_test 'In/Tiled.*' \
    end_to_end/windows/stopped_test 'In/Stopped.*'
}

test_gateways() {
  in_guest api/gateway/gateway_test 'In/Channels.CarryEveryPart*/verbs_direct' \
    api/gateway/gateway_test 'In/Channels.BringFatesBack*/verbs_direct' \
    api/gateway/gateway_test 'In/Channels.BoundWhatIsOnTheWay*/verbs_direct'
}

test_faults() {
  in_guest end_to_end/faults/faults_test 'In/Death.InAnAllReduce*/verbs_direct' \
    end_to_end/faults/faults_test 'In/Death.IsNotHiddenByAForkedChild/*' \
    end_to_end/faults/faults_test 'In/Death.OfAForkedChild*' \
    end_to_end/faults/faults_test 'In/Death.AbortReturns*' \
    end_to_end/faults/faults_test 'In/Death.APausedRank*' \
    end_to_end/faults/faults_test 'In/Resources.AWaitingRank*'
}

test_info_lists_the_ports() {
  local status=0
  # shellcheck disable=SC2016  # the guest's shell expands these
  local script='./fabric.sh up && ./fabric.sh port left1 down && export TROUPE_VERBS_DEVICE=left0,left1,absent0 &&
    "$1" info && "$1" info --json'
  (cd "$here" && ../../support/guest.sh bash -c "$script" guest "$(command -v troupe)") | tr -d '\r' >log || status=$?
  ((status != 77)) || skip "no guest can run here"
  ((status == 0)) || fail "status $status in the guest"
  expect_in log "MTU 4096, GID 1 (198.51.100.1)"
  expect_in log "  chosen: it is the only usable port"
  sed -n '/^{$/,/^}$/p' log | jq -c '.rdma_ports[] | [.name, .fabric, .numa_node, .chosen, .reason]' >ports
  expect_in ports '["left0:1","RoCE v2",null,true,"it is the only usable port"]'
  expect_in ports '["right0:1","RoCE v2",null,false,"TROUPE_VERBS_DEVICE leaves it out"]'
  grep -q '"left1:1".*false,"it is not active"' ports || fail "left1 is not reported as down: $(<ports)"
}

test_a_guest_that_cannot_start_fails_where_one_is_required() {
  # No cache folder can be made under a device file.
  export XDG_CACHE_HOME=/dev/null/cache
  TEST_REQUIRE_GUEST='' expect_status 77 "$here/../../support/guest.sh" true
  TEST_REQUIRE_GUEST=1 expect_status 125 "$here/../../support/guest.sh" true
  expect_in err "no guest can start"
}

run_test "$@"
