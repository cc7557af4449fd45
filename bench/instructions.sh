#!/usr/bin/env bash
# usage: instructions.sh PROGRAM [prepared]
# Prints how many instructions one rank runs for a 64-byte all-reduce. PROGRAM is instructions.cpp, compiled.
set -euo pipefail
calls_per_sample=100
counts=$(mktemp -d)
trap 'rm -rf "$counts"' EXIT

# Valgrind runs one thread at a time. Without fair turns, the caller can spin for ever while the progress thread holds
# the event loop and never gets to run.
TROUPE_TUNING=off valgrind --tool=callgrind --fair-sched=yes --toggle-collect=one_sample --dump-after=one_sample \
  --callgrind-out-file="$counts/sample" --log-file="$counts/log" "$@"
# The median leaves out the first sample, which opens the channels, and those that the progress thread interrupts.
mapfile -t totals < <(sed -n 's/^totals: //p' "$counts"/sample.* | sort -n)
echo $((totals[${#totals[@]} / 2] / calls_per_sample))
