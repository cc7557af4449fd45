#!/usr/bin/env bash
# usage: ranks.sh N PROGRAM [ARGUMENT...]
# Starts N ranks, and fails if any does. It stands in for `troupe run` in the sanitized builds, where compiling
# the troupe program would take longer than the tests.
set -euo pipefail
trap 'jobs -pr | xargs -r kill -KILL 2>/dev/null || true' EXIT
export WORLD_SIZE=$1 TROUPE_ROOT=@troupe-test-$$-$SRANDOM
ranks=()
for ((rank = 0; rank < WORLD_SIZE; ++rank)); do
  RANK=$rank "${@:2}" &
  ranks+=($!)
done
# A rank that fails takes the others with it, because they lose their peer.
for process in "${ranks[@]}"; do wait "$process"; done
