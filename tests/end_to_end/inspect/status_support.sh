# Helpers for the tests that run `troupe status`. Sourcing this file restarts the test in a network namespace.
# shellcheck shell=bash
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"
need unshare

# Abstract sockets belong to a network namespace, so in a new one the test sees and asks only its own jobs.
if [[ ${2:-} != isolated ]]; then
  isolate=(unshare --net)
  ((EUID == 0)) || isolate+=(--map-root-user)
  why=$("${isolate[@]}" true 2>&1) || skip "cannot make a network namespace here: $why"
  exec "${isolate[@]}" bash "$0" "$1" isolated
fi

status_has() { troupe status --json --wait "${patience:-30}" >status.json && holds status.json "$1"; }

# Checks that a line of the output matches the pattern, with each run of spaces taken as one space.
expect_line() { tr -s ' ' <out | grep -qE "^$1\$" || fail "no line is like: $1"; }
