#!/usr/bin/env bash
# Whole messages, headers and transactions in `troupe queue put` and `get`.
source "$(dirname "$0")/../support/gateway.sh"
a=$name/a
b=$name/b

start_queues() { start_gateway '"queues": [{"name": "a"}, {"name": "b"}]'; }

test_binary_carries_each_file_whole() {
  start_queues
  head -c 300000 /dev/urandom >noise
  printf 'two\nlines\n' >text
  touch empty
  printf piped | troupe queue put "$a" --binary noise empty - text --end
  for file in noise empty <(printf piped) text; do
    expect_status 0 troupe queue get "$a" --binary --count 1
    cmp "$file" out
  done
  expect_status 0 troupe queue get "$a" --binary
  cmp empty out
}

test_binary_takes_a_message_at_the_limit_and_no_larger() {
  start_queues
  head -c 64M /dev/zero | troupe queue put "$a" --binary
  expect_equal "$(troupe queue get "$a" --binary --count 1 | wc -c)" $((64 * 1024 * 1024))
  expect_status 1 troupe queue put "$a" --binary /dev/zero
  expect_in err "/dev/zero is longer than a message may be (64 MiB). The queue got 0 messages"
}

test_lines_come_from_several_files() {
  start_queues
  printf '1\n2' >first
  seq 3 4 >second
  troupe queue put "$a" --end first second
  expect_status 0 troupe queue get "$a"
  seq 4 | cmp - out
}

test_json_shows_what_the_options_set() {
  start_queues
  echo 'say "é"' | troupe queue put "$a"
  seq 2 | troupe queue put "$a" --header kind --transaction 18446744073709551615 --label 7 --end
  expect_status 0 troupe queue get "$a" --json
  local usual='"deliveries":1,"late":false,"dead_letter":null'
  expect_equal "$(<out)" '{"transaction":1,"label":0,'"$usual"',"header":"","payload":"say \"é\""}
{"transaction":18446744073709551615,"label":7,'"$usual"',"header":"kind","payload":"1"}
{"transaction":18446744073709551615,"label":7,'"$usual"',"header":"kind","payload":"2"}'
}

test_json_is_read_back_unchanged() {
  start_queues
  head -c 100000 /dev/urandom >noise
  printf 'caf\351' >latin
  printf 'a\tb\r\n\\\n' >text
  touch empty
  troupe queue put "$a" --binary --header $'\377\1' --label 3 --end noise latin text empty
  troupe queue get "$a" --json >first
  expect_equal "$(jq -r '[has("payload"), .header_base64] | join(" ")' first | xargs)" \
    "false /wE= false /wE= true /wE= true /wE="
  head -n 1 first | jq -r .payload_base64 | base64 -d | cmp - noise
  for _ in 1 2; do troupe queue put "$b" --json --end <first; done
  troupe queue get "$b" --json | cmp - first
  troupe queue get "$b" --binary | cmp - <(cat noise latin text)
}

test_json_agrees_with_base64_at_every_length() {
  start_queues
  for size in 1 2 3 4 5 6 100; do
    { printf '\377' && head -c $((size - 1)) /dev/urandom; } >bytes
    base64 bytes | jq -cRs '{payload_base64: .}' | troupe queue put "$a" --json
    expect_equal "$(troupe queue get "$a" --json --count 1 | jq -r .payload_base64)" "$(base64 -w 0 bytes)"
  done
}

test_json_overrides_the_options() {
  start_queues
  printf '%s\n' '{"payload": "x"}' '{"payload": "y", "label": 2, "header": ""}' |
    troupe queue put "$a" --json --label 1 --header usual --end
  expect_equal "$(troupe queue get "$a" --json | jq -c '[.label, .header]' | xargs)" "[1,usual] [2,]"
}

test_json_names_a_bad_line() {
  start_queues
  while IFS='|' read -r line complaint; do
    expect_status 2 troupe queue put "$a" --json <<<"$line"
    expect_in err "standard input, line 1: "
    expect_in err "$complaint"
  done <<CASES
|must be a JSON object
{"payload": "x"|must be a JSON object
{}|either "payload" or "payload_base64"
{"payload": 1}|"payload" must be a string
{"payload_base64": "*"}|is not base64
{"payload_base64": "AAAAA"}|is not base64
{"payload": "", "header": "", "header_base64": ""}|it has both
{"payload": "", "transaction": -1}|"transaction" must be a whole number
{"payload": "", "label": 4294967296}|from 0 to 4294967295
{"payload": "", "lable": 1}|the key "lable" is unknown
{"payload": [$(seq -s , 1000)]}|too many values
CASES
  queue_has a '.received == 0' || fail "a bad line was sent"
}

run_test "$@"
