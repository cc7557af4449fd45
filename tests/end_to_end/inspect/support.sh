# Helpers for the tests of status, failure records and traces. Each rank is a process of player.cpp.
# shellcheck shell=bash
source "$(dirname "${BASH_SOURCE[0]}")/../../support/common.sh"
need jq
unset TROUPE_TRACE TROUPE_RECORD
# Each test runs in a scratch folder.
export TMPDIR=.
pids=()

# play RANK SIZE ACTION... starts a rank that joins and then performs the actions. Its output goes to the file
# said-RANK.
play() {
  RANK=$1 WORLD_SIZE=$2 TROUPE_ROOT=@troupe-test-$$-${job:-a} "$PLAYER" join "${@:3}" >"said-$1" 2>&1 &
  pids[$1]=$!
}

expect_all_to_end() {
  for pid in "${pids[@]}"; do expect_exit_of 0 "$pid"; done
  pids=()
}

kill_rank() {
  kill -KILL "${pids[$1]}"
  expect_exit_of 137 "${pids[$1]}"
  unset "pids[$1]"
}

# Whether a jq expression holds for a file.
holds() { jq -e "$2" "$1" >/dev/null; }

expect_true() { holds "$@" || fail "this is false of $1: $2"; }
