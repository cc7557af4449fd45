#!/usr/bin/env bash
# Guards the speed of small calls, which depends on what the compiler inlines. Unlike a time, a count of
# instructions does not depend on the machine's load.
source "$(dirname "$0")/../support/common.sh"

# The count when this limit was set. It gets 2% to spare, since the C library picks its routines by processor.
recorded=1965
limit=$((recorded * 102 / 100))

test_of_a_small_all_reduce_stay_within_their_limit() {
  need valgrind
  local reference="GNU 12 x86_64 Release batches=ON flags="
  [[ $BUILD == "$reference" ]] || skip "the limit is for the build \"$reference\", and this is \"$BUILD\""
  local count
  count=$("$SOURCE/bench/instructions.sh" "$PROGRAM")
  echo "$count instructions"
  ((count <= limit)) || fail "a 64-byte all-reduce takes $count instructions, and the limit is $limit"
  ((count > recorded * 9 / 10)) || fail "it takes only $count instructions: record the new count"
}

run_test "$@"
