# What the shell tests share. A script defines test_NAME functions and ends with `run_test "$@"`.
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

# Runs a command with its output in the files `out` and `err`.
expect_status() {
  local wanted=$1 status=0
  shift
  "$@" >out 2>err || status=$?
  ((status == wanted)) || fail "status $status, not $wanted, from: $*"
}

expect_exit_of() {
  local status=0
  wait "$2" || status=$?
  ((status == $1)) || fail "status $status, not $1"
}

expect_in() { grep -qF -- "$2" "$1" || fail "\"$2\" is not in $1"; }

expect_not_in() { ! grep -qF -- "$2" "$1" || fail "\"$2\" is in $1"; }

expect_equal() { [[ $1 == "$2" ]] || fail "got \"$1\", not \"$2\""; }

# The troupe program must turn these arguments down, with this in its message.
expect_refusal() {
  expect_status 2 troupe "${@:2}"
  expect_in err "$1"
}

eventually() {
  for _ in {1..600}; do
    if "$@"; then return; fi
    sleep 0.05
  done
  fail "this never came true: $*"
}

# Runs in a scratch folder, and leaves no background job behind.
run_test() {
  scratch=$(realpath "$(mktemp -d)")
  trap 'jobs -pr | xargs -r kill -KILL 2>/dev/null || true; rm -rf "$scratch"' EXIT
  cd "$scratch"
  export XDG_CONFIG_HOME=$scratch/config XDG_STATE_HOME=$scratch/state
  touch out err
  "test_$1"
}
