# Helpers for the shell tests that run a gateway. Each test's gateway has the unique name $name.
# shellcheck shell=bash
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
need jq pgrep
name=test-$$-$RANDOM

# Writes gateway.json, with the name and the given JSON keys.
declare_gateway() { echo "{\"name\": \"$name\", $1}" >gateway.json; }

# Starts a gateway with the given JSON keys, and sets $gateway to its process id. Its standard error goes to
# the file `log`.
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

# Stops the gateway with the given signal, and starts it again from the same file.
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

# find_child PARENT NAME [OLD_PID] waits until the parent has a child of that name, other than OLD_PID, and
# sets $child to its process id.
find_child() { eventually has_child "$@"; }

has_child() { child=$(pgrep -x -P "$1" "$2") && [[ $child != "${3:-}" ]]; }

# Whether these processes have ended. A zombie counts as ended, because a container may have nothing that
# reaps it.
are_gone() { ! ps -o stat= -p "$1" | grep -qv Z; }
