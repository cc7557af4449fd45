#!/usr/bin/env bash
# `troupe` must handle large files, and those that take the most memory to parse, in 400 MB of address space.
source "$(dirname "$0")/../support/gateway.sh"
need prlimit

limit_memory() {
  ! grep -qE '__[at]san_init' "$(command -v troupe)" || skip "a sanitizer needs far more address space"
  prlimit --as=400000000 --pid $$
}

# numbered COUNT FORMAT prints a list's entries. Each %d in the format is the entry's number.
numbered() {
  awk -v count="$1" -v format="$2" 'BEGIN { for (i = 0; i < count; i++) printf (i ? "," : "") format, i, i, i }'
}

repeated() { head -c "$1" /dev/zero | tr '\0' "$2"; }

# expect_bounded MIB TEXT ARGUMENT... runs troupe on several expensive files of up to that size, each named
# `file`. TEXT is the expected error for a file that parses but has only the key "x".
expect_bounded() {
  local bytes=$(($1 << 20)) unusable=$2 count
  shift 2
  count=$((bytes / 16 < 999000 ? bytes / 16 : 999000))
  { echo '{"x": {' && numbered $count '"%d":{}' && echo '}}'; } >file
  expect_refusal "$unusable" "$@"
  # Strings of more than 15 bytes each take an allocation of their own.
  count=$((bytes / 64 < 999000 ? bytes / 64 : 999000))
  { echo '{"x": {' && numbered $count '"%024d":"%030d"' && echo '}}'; } >file
  expect_refusal "$unusable" "$@"
  if ((bytes > 2 << 20)); then
    { echo '[' && repeated $((bytes - 9)) '\n' && echo x; } >file
    expect_refusal "of more than 2 MiB" "$@"
    { echo -n '"' && repeated $((bytes - 9)) a; } >file
    expect_refusal "of more than 2 MiB" "$@"
    { echo '[' && numbered 500000 '{},0' && echo ']'; } >file
    expect_refusal "more than 1000000 values" "$@"
  fi
  { echo '[' && repeated $(((bytes < 2 << 20 ? bytes : 2 << 20) - 9)) '\n' && echo x; } >file
  expect_refusal "not JSON" "$@"
  repeated $bytes '[' >file
  expect_refusal "nested more than 100 deep" "$@"
  echo >>file
  expect_refusal " $((bytes >> 20)) MiB" "$@"
  ln -sf /dev/zero file
  expect_refusal " $((bytes >> 20)) MiB" "$@"
  ln -sf /dev/stdin file
  expect_refusal " $((bytes >> 20)) MiB" "$@" < <(yes)
}

test_of_a_gateway_file() {
  limit_memory
  expect_bounded 32 'the key "x" is unknown' gateway file --check
}

test_of_a_rank_table() {
  limit_memory
  expect_bounded 64 'it lists no ranks' plan barrier --rank-table file
}

test_of_a_chip_file() {
  limit_memory
  expect_bounded 1 'at x: it is an object' plan barrier --shape 2 --chip file
}

test_of_a_tuning_file() {
  limit_memory
  TROUPE_TUNING=./file expect_bounded 8 '"version" is missing' plan barrier --shape 2
}

test_of_an_edit() {
  limit_memory
  start_gateway '"version": 1'
  expect_bounded 8 'the key "x" is unknown' route "$name" apply file
  expect_status 0 troupe route "$name" add-queue a
}

test_leave_room_for_the_largest_gateway() {
  limit_memory
  declare_gateway "\"queues\": [$(numbered 65536 '{"name": "%064d", "depth": 64, "max_bytes": "64Mi", "producers": 2,
    "when_full": "wait", "ack_timeout": "10m", "max_deliveries": 3, "batch": {"count": 8, "timeout": "5ms"}}')],
    \"routes\": [$(numbered 65536 '{"from": "%064d", "to": "dead-letters"}')]"
  expect_status 0 troupe gateway gateway.json --check
  expect_in out "65537 queues, 0 groups, 0 channels and 65536 routes"
}

test_leave_room_for_the_largest_rank_table() {
  limit_memory
  {
    echo '{"version": "1.2", "server_list": ['
    numbered 65536 '{"server_id": "%d", "host_ip": "192.0.2.1", "device": [{"device_id": "0", "rank_id": "%d",
      "super_device_id": "%d", "device_ip": "192.0.2.2", "device_port": "16666", "backup_device_ip": "192.0.2.3",
      "backup_device_port": "16667", "host_port": "16665"}]}'
    echo ']}'
  } >table.json
  expect_status 0 troupe plan barrier --rank-table table.json --algorithm dissemination
  expect_in out "65536 ranks"
}

run_test "$@"
