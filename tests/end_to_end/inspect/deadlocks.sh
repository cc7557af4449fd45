#!/usr/bin/env bash
# Ranks that wait for each other: what they log, and what `troupe status` shows.
source "$(dirname "$0")/status_support.sh"
export TROUPE_TRANSPORT=shm TROUPE_PEER_TIMEOUT=2

# Takes a list with the cycle and the held-up ranks of each deadlock, such as [[[0, 1], [2]]].
await_deadlocks() { eventually status_has "[.jobs[].deadlocks[] | [[.cycle[].rank], .held_up]] == $1"; }

warnings() { cat said-* | grep -c 'deadlock:' || true; }

has_warnings() { [[ $(warnings) == "$1" ]]; }

# Returns once a new job has deadlocked and logged it, so earlier jobs have had the time to do the same.
outlast_the_timeout() {
  rm -f witness
  RANK=0 WORLD_SIZE=1 TROUPE_PEER_TIMEOUT=4 TROUPE_ROOT=@troupe-test-$$-witness "$PLAYER" join recv:0 2>witness &
  eventually grep -qs 'deadlock:' witness
  kill -KILL $!
  expect_exit_of 137 $!
}

test_names_two_ranks_once_and_fails_neither() {
  play 0 3 listen:1 await:go notify:1 finish barrier close
  play 1 3 listen:0 finish notify:0 barrier close
  play 2 3 await:go barrier close
  await_deadlocks '[[[0, 1], []]]'
  expect_true status.json '.jobs[0].deadlocks[0].cycle == [{rank: 0, calls: ["recv from rank 1 (16 fp32, tag 8)"]},
    {rank: 1, calls: ["recv from rank 0 (16 fp32, tag 8)"]}]'
  expect_status 0 troupe status --wait 30
  expect_line 'Deadlock of ranks 0-1:'
  expect_line ' rank 1 waits in recv from rank 0 \(16 fp32, tag 8\)'
  expect_not_in out circle
  outlast_the_timeout
  touch go
  expect_all_to_end
  expect_equal "$(cat said-* | wc -l)" 1
  expect_in said-0 warn
  expect_in said-0 'deadlock: rank 0 waits in recv from rank 1 (16 fp32, tag 8); rank 1 waits in recv from rank 0 (16 fp32, tag 8).'
}

# Ranks three apart are not neighbours, so idle ranks have to pass the reports on.
test_names_a_long_cycle_and_the_ranks_behind_it() {
  export TROUPE_PEER_TIMEOUT=4
  for rank in 0 3 6 9; do play $rank 12 "recv:$(((rank + 3) % 12))"; done
  play 1 12 recv:6
  play 2 12 recv:1
  play 4 12 recv:5
  for rank in 5 7 8 10 11; do play $rank 12 await:never; done
  await_deadlocks '[[[0, 3, 6, 9], [1, 2]]]'
  expect_status 0 troupe status --wait 30
  expect_line 'It also holds up ranks 1-2.'
  expect_in out 'Rank 5 holds up rank 4.'
  eventually has_warnings 1
}

test_names_each_of_two_cycles_and_a_rank_that_waits_for_itself() {
  play 0 3 recv:0
  play 1 3 recv:2
  play 2 3 recv:1
  await_deadlocks '[[[0], []], [[1, 2], []]]'
  expect_in said-0 'deadlock: rank 0 waits in recv from rank 0'
  eventually has_warnings 2
}

test_counts_a_receive_from_any_rank_only_when_no_rank_can_send() {
  for rank in 0 1; do play $rank 4 recv:-1; done
  play 2 4 await:go recv:0
  play 3 4 await:leave close
  outlast_the_timeout
  touch go
  outlast_the_timeout
  expect_equal "$(warnings)" 0
  touch leave
  await_deadlocks '[[[0, 1, 2], []]]'
  eventually grep -q 'rank 1 waits in recv from any rank (16 fp32, tag 7)' said-0
}

test_follows_a_cycle_through_a_send_a_signal_and_a_collective() {
  play 0 4 allocate listen:1 finish
  play 1 4 allocate count:100000 send:2
  play 2 4 allocate wait:3
  play 3 4 allocate broadcast:0
  await_deadlocks '[[[0, 1, 2, 3], []]]'
  expect_true status.json '[.jobs[0].deadlocks[0].cycle[].calls[0] | split(" ")[0]] == ["recv", "send", "wait", "broadcast"]'
}

test_follows_a_cycle_through_probes_and_any_tag() {
  play 0 3 probe:1
  play 1 3 match:2
  play 2 3 take:0
  await_deadlocks '[[[0, 1, 2], []]]'
  expect_true status.json '[.jobs[0].deadlocks[0].cycle[].calls[0]] == ["probe from rank 1 (any tag)",
    "matched_probe from rank 2 (tag 7)", "recv from rank 0 (16 fp32, any tag)"]'
}

test_follows_a_cycle_through_a_close() {
  play 0 2 broadcast:0 close
  play 1 2 recv:0
  await_deadlocks '[[[0, 1], []]]'
  eventually grep -qF 'rank 0 waits in close for rank 1' said-0
}

test_says_nothing_while_a_grow_waits_for_newcomers() {
  for rank in 0 1; do play $rank 2 "listen:$((1 - rank))" "grow:@troupe-test-$$-grow"; done
  eventually status_has 'any(.jobs[].communicators[].ranks[].calls[]; .call == "grow, waiting for newcomers")'
  outlast_the_timeout
  expect_equal "$(warnings)" 0
}

test_names_a_send_whose_tag_the_receive_lacks() {
  play 0 2 count:100000 send:1
  play 1 2 count:100000 listen:0 finish
  await_deadlocks '[[[0, 1], []]]'
  eventually grep -qF 'send to rank 1 (100000 fp32, tag 7); rank 1 waits in recv from rank 0 (100000 fp32, tag 8)' said-0
}

test_follows_a_cycle_through_two_communicators() {
  play 0 3 split:0 await:never
  play 1 3 split:1 barrier
  play 2 3 split:1 swap recv:1
  await_deadlocks '[[[1, 2], []]]'
  expect_true status.json '.jobs[0].deadlocks[0].cycle[0].calls[0] | test("^barrier #1 on communicator [0-9a-f]+ for rank 2$")'
}

test_forgets_a_cycle_that_ends_and_names_the_next() {
  play 0 2 listen:1 await:go notify:1 finish await:again listen:1 finish
  play 1 2 listen:0 finish notify:0 listen:0 finish
  await_deadlocks '[[[0, 1], []]]'
  eventually has_warnings 1
  touch go
  await_deadlocks '[]'
  touch again
  await_deadlocks '[[[0, 1], []]]'
  eventually has_warnings 2
}

test_says_nothing_of_posted_receives_while_a_rank_makes_other_calls() {
  job=same play 0 2 listen:1 work:stop
  job=same play 1 2 listen:0 finish
  eventually test -e said-0
  mv said-0 said-same
  job=other play 0 2 listen:1 split:0 work:stop await:never
  job=other play 1 2 listen:0 split:0 finish
  eventually status_has '[.jobs[].communicators[].ranks[] | select(.unfinished > 0)] | length >= 4'
  outlast_the_timeout
  await_deadlocks '[]'
  expect_equal "$(warnings)" 0
  touch stop
  eventually grep -q 'deadlock:' said-0
}

test_says_nothing_of_posted_receives_while_ranks_wait_for_a_slow_one() {
  play 0 3 split:0 listen:1 swap recv:2
  play 1 3 split:0 listen:0 swap recv:2
  play 2 3 split:0 await:never
  eventually status_has '.jobs[0].holdups != []'
  outlast_the_timeout
  await_deadlocks '[]'
  expect_equal "$(warnings)" 0
}

run_test "$@"
