#!/usr/bin/env bash
# The record of its last calls that a rank writes when it fails.
source "$(dirname "$0")/support.sh"
record=troupe-$EUID/failures.log

# Prints one rank's record.
record_of() { awk -v rank="$1" '/^=== / { shown = $0 ~ ", rank " rank " of" } shown' "$record"; }

fail_alone() { expect_status 0 "$PLAYER" join sum:1 abort barrier; }

test_is_not_written_by_a_job_that_succeeds() {
  for rank in 0 1; do play $rank 2 sum:3 close; done
  expect_all_to_end
  expect_equal "$(echo *)" "err out said-0 said-1"
}

test_holds_each_survivors_last_calls() {
  play 0 3 sum:1000 broadcast:1 send:1 barrier
  play 1 3 sum:1000 broadcast:1 recv:0 touch:late barrier
  play 2 3 sum:1000 broadcast:1 await:late touch:ready await:never
  eventually test -e ready
  kill_rank 2
  expect_all_to_end
  expect_equal "$(stat -c %a "troupe-$EUID")" 700
  expect_equal "$(grep -c '^=== ' "$record")" 2
  # The rank printed only its own report of the error.
  expect_equal "$(wc -l <said-1)" 1
  record_of 1 >out
  expect_in out "world communicator, rank 1 of 3, failed: rank 2 died"
  expect_equal "$(grep -c ' s ago ' out)" 64
  expect_equal "$(grep -oE '(all_reduce #1000|broadcast|recv) .*|--fault.*' out)" "\
all_reduce #1000 (16 fp32, sum)
broadcast #1001 (16 fp32, root 1)
recv from rank 0 (16 fp32, tag 7)
--fault / fail--> failed"
}

test_says_what_was_unfinished_and_for_how_long() {
  play 1 2 await:never
  TROUPE_TIMEOUT=never play 0 2 listen:1 touch:waiting barrier
  eventually test -e waiting
  sleep 3
  kill_rank 1
  expect_exit_of 0 "${pids[0]}"
  grep -qE 'unfinished after [1-9][0-9.]* s: barrier #1, waiting for rank 1' "$record" || fail "$(<"$record")"
  grep -qE ' [1-9][0-9.]* s ago  recv from rank 1' "$record" || fail "$(<"$record")"
}

test_is_bounded_on_disk() {
  fail_alone
  for _ in 1 2; do
    truncate -s 8M "$record"
    fail_alone
    fail_alone
    expect_equal "$(ls "troupe-$EUID")" $'failures.log\nfailures.log.old'
    expect_equal "$(grep -c '^=== ' "$record")" 1
  done
}

test_goes_where_the_setting_says() {
  TROUPE_RECORD=off fail_alone
  TROUPE_RECORD=OFF fail_alone
  expect_equal "$(echo *)" "err out"
  TROUPE_RECORD=mine TROUPE_LOG=info fail_alone
  expect_in mine "all_reduce #1"
  expect_in err "are in mine"
  TROUPE_RECORD=/dev/stderr fail_alone
  expect_in err "all_reduce #1"
}

test_that_cannot_be_written_changes_nothing_else() {
  TROUPE_RECORD=no/such/file fail_alone
  expect_in err 'the failure goes unrecorded: cannot write to "no/such/file"'
  expect_in out "rank 0 aborted the communicator"
  truncate -s 5M large
  ulimit -f 4096
  TROUPE_RECORD=large fail_alone
  expect_in err "ulimit -f"
}

test_avoids_a_folder_that_others_control() {
  mkdir elsewhere
  ln -s elsewhere "troupe-$EUID"
  TROUPE_LOG=info fail_alone
  expect_in err "is not this user's private folder"
  rm "troupe-$EUID"
  mkdir -m 777 "troupe-$EUID"
  fail_alone
  expect_equal "$(find . -name 'failures*')" ""
}

run_test "$@"
