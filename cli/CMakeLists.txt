find_package(CLI11 2 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)

troupe_layer(commands
  bench.cpp bench_gateway.cpp gateway.cpp info.cpp plan.cpp queue.cpp route.cpp run.cpp status.cpp tune.cpp values.cpp
  bench/measure.cpp bench/operations.cpp bench/report.cpp bench/series.cpp bench/trial.cpp bench/workload.cpp
  gateway/edits.cpp gateway/flow.cpp gateway/graph.cpp gateway/metrics.cpp gateway/snapshot.cpp
  gateway/table.cpp gateway/text.cpp
  job/children.cpp job/cores.cpp job/janitor.cpp job/job.cpp job/spawn.cpp job/supervisor.cpp
  plan/explanation.cpp plan/svg.cpp
  queue/base64.cpp queue/get.cpp queue/json_lines.cpp queue/put.cpp queue/reader.cpp queue/runner.cpp queue/work.cpp
  queue/worker.cpp queue/writer.cpp
  status/census.cpp status/holdups.cpp status/json.cpp status/table.cpp)
target_link_libraries(troupe_commands PUBLIC Troupe::troupe troupe_algorithms troupe_platform
                                      PRIVATE nlohmann_json::nlohmann_json)

add_executable(troupe_cli main.cpp)
set_target_properties(troupe_cli PROPERTIES OUTPUT_NAME troupe RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Optimising the parser would double its compile time and save nothing.
target_compile_options(troupe_cli PRIVATE -O1)
target_link_libraries(troupe_cli PRIVATE troupe_commands CLI11::CLI11)
troupe_warnings(troupe_cli)
