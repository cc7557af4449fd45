find_package(CAF 0.17.6...<0.18 REQUIRED)
find_package(nlohmann_json REQUIRED)

troupe_layer(actors
  channel.cpp channel_manager.cpp driver.cpp engine.cpp loop.cpp port.cpp post_office.cpp
  inspect/history.cpp inspect/inspector.cpp inspect/rank_survey.cpp inspect/status_socket.cpp inspect/trace_file.cpp
  inspect/tracer.cpp
  rank/agreement.cpp rank/blame.cpp rank/collectives.cpp rank/execution.cpp rank/health.cpp rank/itinerary.cpp
  rank/messenger.cpp rank/one_sided.cpp rank/one_sided_answers.cpp rank/one_sided_requests.cpp rank/overlay.cpp rank/ports.cpp
  rank/programs.cpp rank/rank.cpp rank/rank_health.cpp rank/recovery.cpp
  rank/shortcuts.cpp rank/windows.cpp)
target_link_libraries(troupe_actors PUBLIC troupe_algorithms troupe_fsm troupe_transport
                                    PRIVATE CAF::core nlohmann_json::nlohmann_json)

# CAF stays out of the others' batch.
set_source_files_properties(post_office.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# One batch holds the loop and the rank, and the next the gateway.
set_target_properties(troupe_actors PROPERTIES UNITY_BUILD_BATCH_SIZE 30)

add_subdirectory(gateway)
