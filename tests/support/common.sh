# Helpers for all the shell tests. A test script sources this file, defines a function test_NAME for each
# test, and ends with `run_test "$@"`. ScriptTests.cmake makes each function a CTest test.
# shellcheck shell=bash
set -euo pipefail
export LC_ALL=C
unset RANK WORLD_SIZE TROUPE_ROOT SLURM_STEP_NUM_TASKS STATE_DIRECTORY TROUPE_RECONNECT_TIMEOUT
export TROUPE_TIMEOUT=60 TROUPE_TUNING=off

fail() {
  echo "FAILED: $*" >&2
  tail -vn 40 out err >&2 || true
  exit 1
}

skip() {
  echo "SKIPPED: $*"
  exit 77
}

need() {
  for tool; do command -v "$tool" >/dev/null || skip "$tool is not installed"; done
}

# expect_status STATUS COMMAND... runs the command, checks its exit status, and leaves its output in the files
# `out` and `err`.
expect_status() {
  local wanted=$1 status=0
  shift
  "$@" >out 2>err || status=$?
  ((status == wanted)) || fail "status $status, not $wanted, from: $*"
}

# expect_exit_of STATUS PID waits for a background job, and checks its exit status.
expect_exit_of() {
  local status=0
  wait "$2" || status=$?
  ((status == $1)) || fail "status $status, not $1"
}

expect_in() { grep -qF -- "$2" "$1" || fail "\"$2\" is not in $1"; }

expect_not_in() { ! grep -qF -- "$2" "$1" || fail "\"$2\" is in $1"; }

expect_equal() { [[ $1 == "$2" ]] || fail "got \"$1\", not \"$2\""; }

# expect_refusal TEXT ARGUMENT... checks that `troupe` rejects the arguments with an error that contains the
# text.
expect_refusal() {
  expect_status 2 troupe "${@:2}"
  expect_in err "$1"
}

# Repeats a command until it succeeds, for about 30 seconds.
eventually() {
  for _ in {1..600}; do
    if "$@"; then return; fi
    sleep 0.05
  done
  fail "this never came true: $*"
}

# Runs one test in a scratch folder, and kills any background job that it leaves.
run_test() {
  scratch=$(realpath "$(mktemp -d)")
  trap 'jobs -pr | xargs -r kill -KILL 2>/dev/null || true; rm -rf "$scratch"' EXIT
  cd "$scratch"
  export XDG_CONFIG_HOME=$scratch/config XDG_STATE_HOME=$scratch/state
  touch out err
  "test_$1"
}
