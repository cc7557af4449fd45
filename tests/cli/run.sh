#!/usr/bin/env bash
# shellcheck disable=SC2016  # the ranks expand what is in single quotes
source "$(dirname "$0")/../support/common.sh"

# A zombie has ended; whether anything reaps it is up to the container.
has_ended() { ! grep -qs '^State:.[^Z]' "/proc/$(cat "$1")/status"; }

test_places_each_rank() {
  expect_status 0 troupe run -n 3 -- sh -c 'echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE'
  expect_equal "$(sort out | xargs)" "0/3 0/3 1/3 1/3 2/3 2/3"
}

test_gives_each_job_its_own_root() {
  for _ in 1 2; do troupe run -n 2 -- printenv TROUPE_ROOT; done >roots
  expect_equal "$(uniq -c roots | grep -cE '^ *2 @troupe-[0-9a-f]{32}$')" 2
}

test_passes_arguments_unchanged() {
  expect_status 0 troupe run -n 1 -- printf '<%s>' '[a,b]' '' -n 3 -- --help 'a b' ++ %%
  expect_equal "$(cat out)" '<[a,b]><><-n><3><--><--help><a b><++><%%>'
  expect_status 0 troupe run -n 1 printf '<%s>' '[a,b]' '' -n 3 --help ++ -- x
  expect_equal "$(cat out)" '<[a,b]><><-n><3><--help><++><--><x>'
}

test_passes_output_unchanged() {
  head -c 300000 /dev/urandom >data
  expect_status 0 troupe run -n 2 -- sh -c 'if [ $RANK = 0 ]; then cat data; else cat data >&2; fi'
  cmp data out
  cmp data err
}

test_gives_input_to_rank_0_alone() {
  seq 50000 | troupe run -n 3 -- sh -c 'wc -l >lines.$RANK'
  expect_equal "$(cat lines.{0,1,2} | xargs)" "50000 0 0"
}

test_binds_only_when_ranks_fit() {
  local show='sed -n "s/^Cpus_allowed_list:\s*//p" /proc/self/status' pair
  pair=$(sh -c "$show" | tr , '\n' | awk -F- '{ for (i = $1; i <= $NF; ++i) print i }' | sed -n 1,2p)
  (($(wc -l <<<"$pair") == 2)) || skip "only one processor is allowed"
  taskset -pc "$(paste -sd, <<<"$pair")" $$ >/dev/null
  expect_equal "$(troupe run -n 2 -- sh -c "$show" | sort -n)" "$pair"
  expect_equal "$(troupe run -n 3 -- sh -c "$show" | uniq)" "$(sh -c "$show")"
  expect_equal "$(troupe run -n 2 --no-bind -- sh -c "$show" | uniq)" "$(sh -c "$show")"
}

test_names_a_failed_rank_and_ends_the_rest() {
  expect_status 7 troupe run -n 3 -- sh -c '[ $RANK = 1 ] && exit 7; exec sleep 600'
  expect_equal "$(cat err)" $'troupe: rank 1 exited with status 7\ntroupe: ending 2 ranks still running'
}

test_names_the_signal_that_killed_a_rank() {
  expect_status 137 troupe run -n 2 -- sh -c '[ $RANK = 1 ] && kill -KILL $$; exec sleep 600'
  expect_in err "rank 1 was killed by signal 9"
  expect_not_in err "rank 0"
}

test_kills_a_rank_that_ignores_sigterm() {
  expect_status 3 troupe run -n 2 --grace 100ms -- sh -c '
    if [ $RANK = 0 ]; then trap "" TERM; touch ready; exec sleep 600; fi
    until [ -e ready ]; do sleep 0.05; done; exit 3'
  expect_in err "rank 0 outlasted SIGTERM"
}

test_ends_what_a_rank_started() {
  [[ -e /proc/$$/task/$$/children ]] || skip "this kernel does not list a process's children"
  expect_status 3 troupe run -n 2 -- sh -c '
    if [ $RANK = 0 ]; then sleep 600 & echo $! >pid; wait; fi
    until [ -s pid ]; do sleep 0.05; done; exit 3'
  has_ended pid || fail "the rank's child still runs"
}

test_keeps_going() {
  expect_status 4 troupe run -n 2 --keep-going -- sh -c '[ $RANK = 0 ] && exit 4; sleep 1; echo finished'
  expect_equal "$(cat err)" "troupe: rank 0 exited with status 4"
  expect_equal "$(cat out)" finished
}

test_passes_signals_on() {
  troupe run -n 2 -- sh -c '
    trap "touch user.$RANK" USR1; trap "touch hangup.$RANK" HUP; trap "echo ended; exit 0" TERM
    touch ready.$RANK; while :; do sleep 0.05; done' >out 2>err &
  eventually test -e ready.0 -a -e ready.1
  kill -USR1 $!
  eventually test -e user.0 -a -e user.1
  kill -HUP $!
  eventually test -e hangup.0 -a -e hangup.1
  kill -TERM $!
  expect_exit_of 0 $!
  expect_equal "$(xargs <out)" "ended ended"
}

test_takes_its_ranks_along_when_killed() {
  troupe run -n 2 -- sh -c 'echo $$ >pid.$RANK; exec sleep 600' &
  eventually test -s pid.0 -a -s pid.1
  kill -KILL $!
  eventually has_ended pid.0
  eventually has_ended pid.1
}

test_sees_exits_though_sigchld_was_ignored() {
  expect_status 5 env --ignore-signal=CHLD troupe run -n 1 -- sh -c 'exit 5'
}

test_says_once_why_a_program_cannot_start() {
  expect_status 127 troupe run -n 4 -- ./missing
  expect_equal "$(cat err)" 'troupe: cannot start "./missing": No such file or directory'
  touch plain
  expect_status 126 troupe run -n 4 -- ./plain
  expect_equal "$(cat err)" 'troupe: cannot start "./plain": Permission denied'
}

test_refuses_bad_usage() {
  expect_refusal "--ranks is required" run -- true
  expect_refusal '-n is "0"' run -n 0 -- true
  expect_refusal '-n is "two"' run -n two -- true
  expect_refusal "name a program" run -n 2 --
  expect_refusal "there is no option --keepgoing" run -n 2 --keepgoing -- true
  expect_refusal '--grace is "-1"' run -n 2 --grace=-1 -- true
  expect_refusal "walk" walk
  expect_refusal "Usage"
}

test_prints_help_and_version() {
  expect_status 0 troupe --version
  expect_equal "$(cat out)" "troupe $VERSION"
  expect_status 0 troupe run --help
  expect_in out --keep-going
}

run_test "$@"
