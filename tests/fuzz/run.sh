#!/usr/bin/env bash
# usage: run.sh BUILD_DIR [LIBFUZZER FLAGS]
# Runs each fuzz target from its seeds. A finding is saved in BUILD_DIR/fuzz.
set -euo pipefail
build=$1
shift
(($#)) || set -- -seed=1 -runs=5000

for target in messages stream packets handshake rank_table gateway_file state_folder; do
  work=$build/fuzz/$target
  rm -rf "$work"
  mkdir -p "$work"
  UBSAN_OPTIONS=print_stacktrace=1 "$build/tests/fuzz/troupe_fuzz" "--$target" "$work" -artifact_prefix="$work-" \
    -dict="$(dirname "$0")/json.dict" -print_funcs=0 "$@" 2>"$work.log" || {
    tail -n 100 "$work.log"
    exit 1
  }
  echo "fuzz: $target: $(tail -n 1 "$work.log")"
done
