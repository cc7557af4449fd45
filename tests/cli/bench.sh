#!/usr/bin/env bash
source "$(dirname "$0")/../support/common.sh"
need jq

bench() { expect_status 0 troupe bench "$@" -n 2 -w 1 --json; }

expect_json() { expect_equal "$(jq -c "$1" out)" "$2"; }

expect_right() {
  bench "$@" -c 2
  expect_json '[.results[].check] | unique' '["ok"]'
}

expect_sizes() {
  bench "${@:2}"
  expect_json '[.results[].bytes]' "$1"
}

test_checks_every_operation() {
  for op in all_reduce reduce broadcast all_gather all_gatherv gather reduce_scatter reduce_scatterv scatter \
    all_to_all all_to_allv scan exclusive_scan gatherv scatterv send_recv; do
    for ranks in 1 3; do
      expect_right "$op" -p $ranks -r $((ranks - 1)) -b 0 -e 1M -f 30
      expect_json '[.operation, .ranks]' "[\"$op\",$ranks]"
    done
  done
}

test_times_a_barrier_once() {
  bench barrier -p 2 -b 1 -e 1M
  expect_json '.results | map([.bytes, .time_us > 0, .check])' '[[0,true,"unchecked"]]'
}

test_checks_every_type() {
  for type in int8 uint8 int16 uint16 int32 uint32 int64 uint64 fp16 bf16 fp32 fp64; do
    expect_right all_reduce -p 5 -d $type -e 40K
    expect_json .type "\"$type\""
  done
  expect_right broadcast -p 2 -d byte -e 1001
}

test_checks_every_operator() {
  for op in prod min max avg; do
    for type in int8 bf16; do expect_right all_reduce -p 5 -o $op -d $type -e 40K; done
  done
  for op in bit_and bit_or bit_xor logical_and logical_or logical_xor; do
    expect_right all_reduce -p 3 -o $op -d uint16 -e 40K
  done
  expect_right exclusive_scan -p 4 -o logical_xor -d byte -e 40K
}

test_forces_an_algorithm() {
  expect_right all_reduce -p 3 -e 100K --algorithm ring
  expect_json .algorithm '"ring"'
}

test_reads_any_spelling() {
  for size in 65536 65536B 64K 64k 64KB 64KiB 64kib '64 KiB' 0.0625M; do
    expect_sizes '[65536]' all_reduce -b "$size" -e "$size"
  done
  bench AllToAll -e 1K --datatype bfp16
  expect_json '[.operation, .type]' '["all_to_all","bf16"]'
}

test_steps_through_sizes() {
  expect_sizes '[8,32,128]' all_reduce -b 8 -e 200 -f 4
  expect_sizes '[0,4,8,16]' all_reduce -b 0 -e 16 -f 2
  expect_sizes '[1024,2048,3072]' all_reduce -b 1K -e 3K -i 1K
  expect_sizes '[40,44,48,52,56,60,64,68,72,76,80]' all_reduce -b 40 -e 80
  expect_sizes '[12,96]' all_gather -p 3 -b 1 -e 100 -f 100
  expect_sizes '[67108864]' all_reduce
}

test_derives_bandwidth_from_time() {
  for case in all_reduce:1.5 all_gather:0.75 reduce_scatter:0.75 broadcast:1; do
    bench "${case%:*}" -p 4 -e 64K
    expect_json '.results[0] | .algbw_gb_s * .time_us * 1000 | round' 65536
    expect_json '.results[0] | (.busbw_gb_s / .algbw_gb_s * 100 | round) / 100' "${case#*:}"
  done
}

test_prints_a_table() {
  expect_status 0 troupe bench reduce -p 2 -b 1K -e 2K -f 2 -r 1
  expect_in out "# reduce on 2 ranks, fp32 sum, root 1"
  expect_equal "$(awk '!/^#/ { print NF, $1, $5 }' out | xargs)" "6 1024 ok 6 2048 ok"
  expect_status 0 troupe bench reduce -p 2 -e 1K -c 0
  expect_in out unchecked
}

test_joins_a_launchers_job() {
  expect_status 0 troupe run -n 3 -- troupe bench all_reduce -p 8 -e 1K --json
  expect_json '[.ranks, .results[0].check]' '[3,"ok"]'
}

# The ranks do not compare operators for a broadcast, but -o also chooses the test values. So rank 1 expects
# other values than it receives.
test_fails_on_a_wrong_result() {
  # shellcheck disable=SC2016
  expect_status 1 troupe run -n 2 -- sh -c \
    'troupe bench broadcast -e 1K -o $([ $RANK = 0 ] && echo sum || echo prod)'
  expect_in out WRONG
  expect_in err "rank 1 got a wrong element"
}

test_refuses_bad_flags() {
  expect_refusal "OP is required" bench
  expect_refusal "one of all_reduce, reduce" bench all_sum
  expect_refusal '-p is "0"' bench all_reduce -p 0
  for size in 64X M 1,024 -1 1e30 nan 99999999T; do
    expect_refusal "-b is \"$size\"" bench all_reduce --minbytes=$size
  done
  expect_refusal "-b (2048 bytes) is larger than -e (1024 bytes)" bench all_reduce -b 2K -e 1K
  expect_refusal '-f is "1"' bench all_reduce -f 1
  expect_refusal "-i must be" bench all_reduce -i 0
  expect_refusal "-i and -f" bench all_reduce -i 1K -f 2
  expect_refusal '-n is "0"' bench all_reduce -n 0
  expect_refusal '-c is "3"' bench all_reduce -c 3
  expect_refusal '-d is "fp8"' bench all_reduce -d fp8
  expect_refusal "-o bit_or does not apply to -d fp32" bench all_reduce -o bit_or
  expect_refusal "-o sum does not apply to -d byte" bench all_reduce -d byte
  expect_refusal "-o min_loc needs values with an index" bench all_reduce -o min_loc
  expect_refusal "-o avg does not apply to a scan" bench scan -o avg
  expect_refusal "-r is 2, but the last rank is 1" bench broadcast -p 2 -r 2
  expect_refusal "--bogus" bench all_reduce --bogus
  expect_refusal '"ring" does not fit' bench all_to_all -p 4 --algorithm ring
  expect_equal "$(wc -l <err)" 1
}

run_test "$@"
