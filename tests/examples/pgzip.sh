#!/usr/bin/env bash
source "$(dirname "$0")/../support/gateway.sh"

expect_restored() { gunzip <"$2" | cmp - "$1" || fail "$2 does not restore $1"; }

has_draft() { [[ -n $(find . -name '*.partial' -size +0) ]]; }

expect_no_draft() { expect_equal "$(find . -name '*.partial')" ""; }

expect_no_state() {
  is_empty tmp || fail "the state was left"
  is_empty "$XDG_STATE_HOME" || fail "it used the user's state folder"
}

# Starts a run that lasts until descriptor 3 is closed. Sets $run to its process id, and $children to those of
# its children.
start_on_a_pipe() {
  seq 400000 >part
  mkfifo pipe
  mkdir -p tmp
  TMPDIR=$PWD/tmp troupe-pgzip pipe packed.gz 2 2>err &
  run=$!
  exec 3>pipe
  cat part >&3
  eventually has_draft
  children=$(pgrep -d , -P $run)
}

test_gunzip_restores_any_size() {
  touch empty
  head -c 1M /dev/urandom >whole-blocks
  for file in empty whole-blocks "$TEXT"; do
    expect_status 0 troupe-pgzip "$file" packed.gz
    expect_equal "$(<err)" ""
    expect_restored "$file" packed.gz
  done
  expect_no_draft
}

test_runs_side_by_side_agree() {
  seq 1500000 >numbers
  troupe-pgzip numbers one.gz 1 &
  expect_status 0 troupe-pgzip numbers five.gz 5
  expect_exit_of 0 $!
  cmp one.gz five.gz
  expect_restored numbers five.gz
}

test_writes_to_a_pipe_and_through_a_link() {
  mkfifo pipe
  gunzip <pipe >restored &
  expect_status 0 troupe-pgzip "$TEXT" pipe 1
  expect_exit_of 0 $!
  cmp restored "$TEXT"

  install -m 640 "$TEXT" private
  touch target
  ln -s target link
  expect_status 0 troupe-pgzip private link 1
  expect_restored private target
  expect_equal "$(stat -c %a target)" 640
}

test_replaces_a_worker_that_dies_holding_blocks() {
  start_on_a_pipe
  find_child $run worker-0
  kill -STOP "$child"
  # Write enough that the stopped worker gets some jobs, but too little to fill the pipeline behind it.
  cat part >&3
  kill -KILL "$child"
  # Write enough to fill the merge's look-ahead.
  cat part part part part >&3
  exec 3>&-
  expect_exit_of 0 $run
  expect_in err "worker-0 was killed by signal 9 (Killed); replacing it"
  expect_restored <(cat part part part part part part) packed.gz
  expect_no_state
}

test_gives_up_on_a_worker_that_keeps_dying() {
  start_on_a_pipe
  for _ in 1 2 3 4; do
    find_child $run worker-1 "${child:-}"
    kill -KILL "$child"
  done
  expect_exit_of 1 $run
  expect_equal "$(grep -c 'worker-1 was killed' err)" 4
  [[ ! -e packed.gz ]] || fail "there is an output"
}

test_keeps_the_old_output_when_it_fails() {
  echo old >packed.gz
  for victim in reader gateway writer program; do
    start_on_a_pipe
    if [[ $victim == program ]]; then child=$run; else find_child $run $victim; fi
    kill -TERM "$child"
    expect_exit_of 1 $run
    expect_in err troupe-pgzip:
    expect_equal "$(<packed.gz)" old
    expect_no_draft
    are_gone "$children" || fail "a process was left"
    expect_no_state
    exec 3>&-
    rm pipe
  done
}

test_leaves_no_process_when_killed() {
  start_on_a_pipe
  ! is_empty tmp || fail "the state is not under TMPDIR"
  kill -KILL $run
  eventually are_gone "$children"
  expect_no_state
  [[ ! -e packed.gz ]] || fail "there is an output"
}

test_names_bad_arguments() {
  expect_status 2 troupe-pgzip "$TEXT"
  expect_status 1 troupe-pgzip absent packed.gz
  expect_in err "cannot read absent"
  expect_status 1 troupe-pgzip . packed.gz 1
  expect_in err "Is a directory"
  expect_status 1 troupe-pgzip "$TEXT" absent/packed.gz
  expect_in err "cannot write absent/packed.gz"
  expect_status 1 troupe-pgzip "$TEXT" packed.gz 257
  expect_in err "WORKERS must be at most 256"
  cp "$TEXT" text
  expect_status 1 troupe-pgzip text ./text
  expect_in err "OUTPUT is INPUT"
  expect_no_draft
}

run_test "$@"
