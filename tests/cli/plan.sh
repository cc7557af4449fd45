#!/usr/bin/env bash
source "$(dirname "$0")/../support/common.sh"
need jq

plan_json() {
  local filter=$1
  shift
  expect_status 0 troupe plan "$@" --json
  jq -rc "$filter" out
}

test_json_has_the_choice() {
  expect_equal "$(plan_json '[.ranks, .hosts, .algorithm, .upstream_name, .predicted_us > 0]' \
    broadcast --bytes 64m --shape 4x8 --engine dpu)" \
    '[32,4,"sequence(mesh_two_shot,nhr)","InsBroadcastSequenceMeshNhrDPU",true]'
  expect_equal "$(plan_json '[has("upstream_name"), .algorithm == .candidates[0].algorithm, .pods]' \
    all_reduce --bytes 64MiB --shape 2x4x8)" '[false,true,2]'
}

test_plans_scans_and_calls_whose_counts_only_the_root_knows() {
  expect_equal "$(plan_json '[.collective, .algorithm, .hops]' scan --bytes 1G --shape 8)" '["scan","ring",7]'
  expect_equal "$(plan_json '[.algorithm, .hops]' exclusive_scan --bytes 8 --shape 257x1)" '["recursive_doubling",9]'
  expect_equal "$(plan_json '[.collective, .hops]' gatherv --bytes 1M --shape 8x8)" '["gatherv",1]'
  for op in scan exclusive_scan gatherv scatterv; do
    for shape in 1 3+2; do expect_status 0 troupe plan $op --bytes 1M --shape $shape --svg plan.svg; done
  done
  expect_refusal "only the root knows all the counts" plan scatterv --bytes 1M --shape 8 --algorithm binomial_tree
}

test_wiring_flags_reach_the_rules() {
  local base=(broadcast --bytes 1M --shape 8 --engine ccu_ms)
  expect_equal "$(plan_json .upstream_name "${base[@]}" --two-die)" InsBroadcastMesh1DTwoShot
  expect_equal "$(plan_json .upstream_name "${base[@]}" --fabric clos)" InsBroadcastNHR
  expect_equal "$(plan_json .upstream_name "${base[@]}" --fabric mesh-clos --fully-meshed)" CcuBroadcastMesh1D
  expect_equal "$(plan_json .upstream_name "${base[@]}" --fabric mesh-clos --pcie-mixed)" \
    InsBroadcastParallelMesh1DNHRPcie
}

test_text_says_why_others_were_passed_over() {
  expect_status 0 troupe plan broadcast --bytes 1M --shape 8 --engine ccu_ms --fabric clos
  expect_in out "ccu_ms has no match: it needs"
  expect_in out "aicpu matches one level of clos"
  expect_in out "times as slow"
  expect_in out "it has no plan for this collective"
}

test_the_chip_changes_the_plan() {
  local call=(all_reduce --bytes 768M --shape 8 --algorithm ring)
  expect_equal "$(plan_json .chunk_bytes "${call[@]}" --chip Ascend910B)" $((96 * 1024))
  expect_equal "$(plan_json .chunk_bytes "${call[@]}" --chip Ascend910)" $((128 * 1024))
  expect_equal "$(plan_json .chunk_bytes "${call[@]}" --chip Ascend910 --set unified_buffer_bytes=64K)" $((32 * 1024))
}

test_a_long_round_trip_gets_fewer_hops_with_the_same_bits() {
  local call=(all_reduce --bytes 1M --shape 4x1 --set 'network_bandwidth=10Gbit,vector_bytes=32')
  local fields='[.algorithm, .hops, .selector, .round_trip_us]'
  expect_equal "$(plan_json "$fields" "${call[@]}" --round-trip 0.2ms)" '["ring",6,"cost model",0]'
  expect_equal "$(plan_json "$fields" "${call[@]}" --round-trip 47ms)" '["mesh_ring_order",2,"round trip",50000]'
  expect_equal "$(plan_json "$fields" "${call[@]}" --round-trip 47ms -d int32)" '["mesh_one_shot",1,"round trip",50000]'
  expect_status 0 troupe plan "${call[@]}" --round-trip 47ms
  expect_in out "round trip taken as 50 ms"
  expect_in out "cheaper, but it may round differently from ring"
  expect_refusal "a time such as" plan "${call[@]}" --round-trip 50
  expect_refusal "these ranks are all on one" plan barrier --shape 8 --round-trip 50ms
}

test_rdma_has_its_own_costs_and_tuning() {
  local call=(all_reduce --bytes 1M --set name=Mine) fields='[.network, .selector == "tuning file", .algorithm]'
  local ring=("${call[@]}" --shape 4x1 --algorithm ring)
  expect_equal "$(plan_json ".predicted_us < $(plan_json .predicted_us "${ring[@]}")" "${ring[@]}" --network rdma)" true
  jq -n '{version: 1, fastest: [["4x2, shm", "star"], ["4x2, shm+rdma", "pairwise"], ["1x4, shm", "nhr"]]
    | map({job: "Mine, shape \(.[0])", collective: "all_reduce", bytes: 1048576, algorithm: .[1]})}' >tuning.json
  export TROUPE_TUNING=tuning.json
  expect_equal "$(plan_json "$fields" "${call[@]}" --shape 4x2)" '["tcp",true,"star"]'
  expect_equal "$(plan_json "$fields" "${call[@]}" --shape 4x2 --network rdma)" '["rdma",true,"pairwise"]'
  expect_equal "$(plan_json "$fields" "${call[@]}" --shape 1x4 --network rdma)" '["rdma",true,"nhr"]'
  expect_refusal "rdma" plan "${call[@]}" --shape 4x2 --network pigeon
}

test_reads_a_rank_table() {
  echo '{"server_list": [{"server_id": "a", "device": [{"rank_id": "1"}, {"rank_id": "2"}]},
    {"server_id": "a", "device": [{"rank_id": "0"}]}]}' >table.json
  expect_equal "$(plan_json '[.ranks, .hosts]' barrier --rank-table table.json)" '[3,2]'
  expect_in err "warning: rank table table.json, at server_list[1]"
}

test_4096_ranks_fit_a_gibibyte() {
  ulimit -v $((1024 * 1024))
  expect_equal "$(plan_json '[.ranks, .hosts]' all_reduce --bytes 1G --shape 512x8)" '[4096,512]'
}

test_svg_has_a_lane_for_each_rank_and_keeps_names_as_text() {
  need xmllint
  printf '{"name": "<script>&\\u0001", "base": "Ascend910"}' >chip.json
  expect_status 0 troupe plan all_reduce --bytes 1G --shape 3+2 --chip chip.json --svg plan.svg
  expect_equal "$(xmllint --xpath 'count(//*[@class="lane"][count(*) > 3])' plan.svg)" 5
  expect_equal "$(xmllint --xpath 'count(//*[local-name()="script"])' plan.svg)" 0
}

test_refusals_name_their_cause() {
  expect_refusal "there is no collective" plan sum --bytes 1M --shape 8
  expect_refusal "--bytes is required" plan reduce --shape 8
  expect_refusal "either --shape or --rank-table" plan reduce --bytes 1M
  expect_refusal "are mesh_one_shot, pairwise" plan all_to_all --bytes 1M --shape 8 --algorithm ring
  expect_refusal "dpu has no match" plan broadcast --bytes 1M --shape 8 --engine dpu
  expect_refusal "need --fabric mesh-clos" plan broadcast --bytes 1M --shape 8 --pcie-mixed
  expect_refusal "more than 65536 ranks" plan reduce --bytes 1M --shape 100000x8
  expect_refusal "at most 256 ranks" plan reduce --bytes 1M --shape 64x8 --svg plan.svg
}

test_info_describes_the_platform_and_the_transports() {
  TROUPE_TRANSPORT=shm expect_status 0 troupe info --chip 310b --json
  expect_equal "$(jq -c '[.platform.name, .platform.unified_buffer_bytes, .transports]' out)" \
    '["Ascend310B",253952,{"shm":{"works":true,"reason":""},"verbs":{"works":false,"reason":"TROUPE_TRANSPORT leaves it out"},"tcp":{"works":false,"reason":"TROUPE_TRANSPORT leaves it out"}}]'
  ulimit -f 64
  expect_status 0 troupe info
  expect_in out "ulimit -f"
}

test_a_missing_tuning_file_is_named() {
  TROUPE_TUNING=tunnig.json expect_status 0 troupe plan all_reduce --bytes 4K --shape 1x4
  expect_in err "TROUPE_TUNING names tunnig.json"
  TROUPE_TUNING=OFF expect_status 0 troupe plan all_reduce --bytes 4K --shape 1x4
  expect_not_in err TROUPE_TUNING
}

test_forced_algorithms_are_parted_by_commas_or_semicolons() {
  for list in 'broadcast=star,all_reduce=sequence(pairwise,star)' 'all_reduce=sequence(pairwise,star);broadcast=star'; do
    TROUPE_ALGORITHM=$list expect_status 0 troupe bench all_reduce -p 3 -b 4K -e 4K -n 3 --json
    expect_equal "$(jq -r '.results[0].algorithm' out)" 'sequence(pairwise,star)'
  done
}

test_tune_writes_a_file_that_later_runs_use() {
  export TROUPE_TUNING=$PWD/tuning/file.json
  expect_status 0 troupe tune all_reduce -p 3 -b 1K -e 4K -n 3
  expect_equal "$(jq -c '[.fastest[] | [.collective, .bytes]]' "$TROUPE_TUNING")" '[["all_reduce",1024],["all_reduce",4096]]'
  # No measurement would pick this algorithm, so seeing it proves that the file was used.
  jq '.fastest[1].algorithm = "sequence(pairwise,star)"' "$TROUPE_TUNING" >edited && mv edited "$TROUPE_TUNING"
  expect_status 0 troupe bench all_reduce -p 3 -b 4K -e 4K -n 3 --json
  expect_equal "$(jq -c '.results[0] | [.algorithm, .check]' out)" '["sequence(pairwise,star)","ok"]'
  expect_status 0 troupe bench all_reduce -p 2 -b 4K -e 4K -n 3
  expect_not_in out sequence
  expect_status 0 troupe tune scan -p 3 -b 1K -e 1K -n 3
  expect_equal "$(jq -c '[.fastest[].collective] | unique' "$TROUPE_TUNING")" '["all_reduce","scan"]'
  expect_refusal "gatherv has nothing to tune" tune gatherv -p 2
  expect_refusal "one rank has nothing to tune" tune
}

run_test "$@"
