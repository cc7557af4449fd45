# What the tests of gateways and pipelines share.
# shellcheck shell=bash
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
need jq pgrep
name=test-$$-$RANDOM

# Writes gateway.json, with these keys besides the name.
declare_gateway() { echo "{\"name\": \"$name\", $1}" >gateway.json; }

# Sets $gateway to its process, whose standard error goes to `log`.
start_gateway() {
  declare_gateway "$1"
  run_gateway
}

run_gateway() {
  rm -f log
  troupe gateway gateway.json 2>log &
  gateway=$!
  eventually is_ready
}

# Ends the gateway with this signal, and starts it again from the same file.
restart_gateway() {
  kill -"$1" "$gateway"
  wait "$gateway" || true
  run_gateway
}

is_ready() {
  kill -0 "$gateway" || fail "the gateway exited: $(<log)"
  grep -qs "is ready" log
}

# Whether a jq expression holds for the gateway's status.
status_has() { troupe status "$name" --json | jq -e "$1" >/dev/null; }

queue_has() { status_has ".entities[] | select(.name == \"$1\") | $2"; }

has_clients() { status_has ".clients | length == $1"; }

is_empty() { [[ -z $(ls -A "$1" 2>/dev/null) ]]; }

has_lines() { [[ -e $1 && $(wc -l <"$1") -ge $2 ]]; }

# Sets $child to the child of a process that has this name, once there is one other than the optional third.
find_child() { eventually has_child "$@"; }

has_child() { child=$(pgrep -x -P "$1" "$2") && [[ $child != "${3:-}" ]]; }

# A zombie counts as gone: a container may have nothing to reap it.
are_gone() { ! ps -o stat= -p "$1" | grep -qv Z; }
