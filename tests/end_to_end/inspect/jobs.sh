#!/usr/bin/env bash
# What `troupe status` shows of running jobs.
source "$(dirname "$0")/status_support.sh"
export TROUPE_TRANSPORT=shm TROUPE_PEER_TIMEOUT=120

await_holdups() { eventually status_has ".jobs[0].holdups == $1"; }

status_sockets() { grep -o 'troupe-status-.*' /proc/net/unix | sort -u; }

no_sockets() { [[ -z $(status_sockets) ]]; }

test_says_when_there_is_no_job() {
  expect_status 0 troupe status
  expect_equal "$(<out)" "You have no job on this host."
  status_has '. == {jobs: [], gateways: []}' || fail "the JSON is not empty"
}

test_names_a_late_rank_and_leaves_the_job_unharmed() {
  for rank in 0 1 3; do play $rank 4 sum:2 sum:1 close; done
  play 2 4 sum:2 await:go sum:1 close
  await_holdups '[{by: 2, waiting: [0, 1, 3]}]'
  expect_equal "$(jq -r '., (.jobs[0] | ., .ranks[0], (.communicators[0] | ., (.ranks[0] | ., .calls[0]))) |
    keys_unsorted | join(" ")' status.json)" "\
jobs gateways
id program size ranks communicators holdups links deadlocks
rank pid presence
id name kind members ranks
rank state error last_call unfinished calls
call seconds waits_for"
  expect_status 0 troupe status --wait 30
  expect_line 'job [0-9a-f]{8} \(player\): 4 ranks, 4 on this host'
  expect_line "3 ${pids[3]} running all_reduce #3 \(16 fp32, sum\) [0-9.]+ s [0-2]"
  expect_line "2 ${pids[2]} ready none since all_reduce #2"
  expect_in out "Rank 2 holds up ranks 0-1, 3. It is in no call"
  touch go
  expect_all_to_end
  expect_equal "$(cat said-*)" ""
}

test_names_stopped_ranks_without_waiting_for_them() {
  for rank in 0 1; do play $rank 32 barrier barrier; done
  for rank in {2..31}; do play "$rank" 32 barrier "touch:at-$rank" await:go barrier; done
  for rank in {2..31}; do eventually test -e "at-$rank"; done
  kill -STOP "${pids[@]:2}"
  eventually all_stopped "${pids[@]:2}"
  # The command must not wait for stopped ranks: with this timeout it would outlast the test.
  patience=1000 eventually status_has '.jobs[0] | [.ranks[] | select(.presence == "stopped").rank] == [range(2; 32)] and .holdups != []'
  expect_status 0 troupe status --wait 1000
  expect_line "31 ${pids[31]} stopped"
  expect_line "No answer from ranks 2-31 \(pid [-0-9, ]+\): stopped by a signal."
  expect_in out "It does not answer."
  touch go
  kill -CONT "${pids[@]:2}"
  expect_all_to_end
  expect_equal "$(cat said-*)" ""
}

all_stopped() { for pid; do grep -q '^State:.T' "/proc/$pid/status" || return 1; done; }

# These sockets accept connections but never answer, like a frozen rank's. Waiting for each in turn would
# outlast the test.
test_waits_once_for_all_silent_ranks() {
  local poses=()
  for rank in {0..299}; do poses+=("pose:troupe-status-$EUID-77-$rank-300-0-x"); done
  "$PLAYER" "${poses[@]}" touch:posing await:never &
  eventually test -e posing
  ulimit -Sn 64
  expect_status 0 troupe status
  expect_in out "job 0000004d (player): 300 ranks, 300 on this host"
  expect_line "No answer from ranks 0-299 \(pid $!\): frozen.*"
}

test_follows_waits_through_split_communicators() {
  play 0 4 split:0 barrier drop barrier
  play 2 4 split:0 barrier drop barrier
  play 1 4 split:1 barrier drop barrier
  play 3 4 split:1 await:go barrier drop barrier
  await_holdups '[{by: 3, waiting: [0, 1, 2]}]'
  expect_true status.json '.jobs[0].communicators | map([.kind, .members]) == [["world", [0, 1, 2, 3]], ["split", [1, 3]]]'
  expect_status 0 troupe status --wait 30
  expect_line 'split communicator [0-9a-f]+:'
  expect_line "1 0 ${pids[1]} running barrier #1 [0-9.]+ s 1"
  expect_line "3 1 ${pids[3]} ready none yet"
}

test_shows_a_failure_a_shrink_and_its_result() {
  play 0 3 barrier touch:joined await:never
  play 1 3 barrier touch:joined-1 barrier shrink barrier
  play 2 3 barrier touch:joined-2 barrier await:shrink shrink await:never
  eventually test -e joined -a -e joined-1 -a -e joined-2
  kill_rank 0
  await_holdups '[{by: 2, waiting: [1]}]'
  expect_status 0 troupe status --wait 30
  expect_line "0 - gone"
  expect_line "1 ${pids[1]} recovering shrink [0-9.]+ s 2"
  expect_line "ranks? 1.* failed: rank 0 died.*"
  expect_in out "last calls in ./troupe-$EUID/failures.log"
  touch shrink
  eventually status_has '.jobs[0].communicators[1] | .kind == "shrunk" and .members == [1, 2] and
    (.ranks[0].calls[0] | .call == "barrier #2" and .waits_for == [1])'
}

test_finds_a_deadlock_of_messages_and_signals() {
  play 0 3 allocate recv:1
  play 1 3 allocate count:100000 send:2
  play 2 3 allocate wait:0
  await_holdups '[{by: null, waiting: [0, 1, 2]}]'
  expect_status 0 troupe status --wait 30
  expect_in out "recv from rank 1 (16 fp32, tag 7)"
  expect_in out "send to rank 2 (100000 fp32, tag 7)"
  expect_in out "The waits of ranks 0-2 go round in a circle"
}

test_shows_only_the_first_of_many_calls() {
  local listens=()
  for _ in {1..20}; do listens+=(listen:-1); done
  play 0 1 "${listens[@]}" await:never
  eventually status_has '.jobs[0].communicators[0].ranks[0] | .unfinished == 20 and (.calls | length) == 8'
  expect_status 0 troupe status --wait 30
  expect_in out "recv from any rank"
  expect_in out "and 12 more"
}

test_lists_ranks_that_wait_for_others_to_join() {
  for rank in 0 2; do play $rank 5; done
  eventually status_has '[.jobs[].ranks[] | [.rank, .presence]] == [[0, "joining"], [2, "joining"]]'
  expect_status 0 troupe status --wait 1000
  expect_in out "Not joining from this host: ranks 1, 3-4."
}

test_keeps_jobs_apart_and_lists_gateways() {
  for job in a b; do
    for rank in 0 1; do play $rank 2 await:never; done
  done
  "$PLAYER" threads:3 threads:1 threads:1 await:never &
  echo '{"name": "left", "queues": [{"name": "in"}]}' >gateway.json
  troupe gateway gateway.json 2>log &
  eventually status_has "([.jobs[].communicators[].ranks | length] | sort) == [1, 1, 2, 2, 3] and
    .gateways == [{name: \"left\", pid: $!}]"
  expect_status 0 troupe status --wait 30
  expect_in out "gateway left (pid $!)"
}

test_finds_nothing_after_a_kill_though_a_child_lives() {
  play 0 1 fork:out touch:forked await:never
  eventually test -e forked
  [[ -n $(status_sockets) ]] || fail "the rank has no socket"
  kill_rank 0
  eventually no_sockets
}

test_keeps_users_apart() {
  "$PLAYER" user:65534 2>/dev/null || skip "this user cannot become another"
  play 0 1 touch:joined await:never
  eventually test -e joined
  local socket
  socket=$(status_sockets)
  expect_status 0 "$PLAYER" "ask:$socket"
  expect_in out '"state":"ready"'
  expect_status 0 "$PLAYER" user:65534 "ask:$socket"
  expect_equal "$(cat out said-0)" ""
  "$PLAYER" user:65534 "pose:troupe-status-$EUID-77-0-1-0-x" await:/never &
  eventually grep -q -- -77-0-1-0-x /proc/net/unix
  status_has '.jobs | length == 1' || fail "another user's socket passed for a rank"
}

test_lists_a_gateway_whose_name_another_user_holds() {
  "$PLAYER" user:65534 2>/dev/null || skip "this user cannot become another"
  "$PLAYER" user:65534 pose:troupe-gateway-left await:/never &
  eventually grep -q @troupe-gateway-left /proc/net/unix
  # The listener never accepts, so these requests fill its backlog, after which its credentials cannot be
  # read.
  for _ in {1..12}; do status_has '.gateways == []' || fail "another user's socket passed for a gateway"; done
  echo '{"name": "left"}' >gateway.json
  troupe gateway gateway.json 2>log &
  eventually status_has ".gateways == [{name: \"left\", pid: $!}]"
  expect_status 0 troupe status left
  eventually grep -q 'another user holds the name "left"' log
}

test_refuses_forms_that_need_a_gateway() {
  expect_refusal "need a gateway" status --dot
  expect_refusal "need a gateway" status --prometheus
}

run_test "$@"
