#!/usr/bin/env bash
# usage: instructions.sh PROGRAM
# Prints how many instructions one rank runs for a 64-byte all-reduce. PROGRAM is instructions.cpp, compiled.
set -euo pipefail
calls_per_sample=100
counts=$(mktemp -d)
trap 'rm -rf "$counts"' EXIT

TROUPE_TUNING=off valgrind --tool=callgrind --toggle-collect=one_sample --dump-after=one_sample \
  --callgrind-out-file="$counts/sample" --log-file="$counts/log" "$1"
# The median leaves out the first sample, which opens the channels, and those that the progress thread interrupts.
mapfile -t totals < <(sed -n 's/^totals: //p' "$counts"/sample.* | sort -n)
echo $((totals[${#totals[@]} / 2] / calls_per_sample))
