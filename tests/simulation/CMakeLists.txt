add_executable(simulate
  chain.cpp clients.cpp gateways.cpp job.cpp job_checks.cpp main.cpp player.cpp script.cpp station.cpp)
target_compile_options(simulate PRIVATE -O1)
target_link_libraries(simulate PRIVATE troupe_actors troupe_sim)
troupe_warnings(simulate)

add_test(NAME Simulation.SeedsPass COMMAND simulate --seeds 6000)
add_test(NAME Simulation.ASeedReplaysExactly COMMAND simulate --first 6000 --seeds 150 --twice)
add_test(NAME Simulation.AThousandRanksReduceAndShrink COMMAND simulate --ranks 1024)
set_tests_properties(Simulation.SeedsPass Simulation.ASeedReplaysExactly Simulation.AThousandRanksReduceAndShrink
                     PROPERTIES TIMEOUT 180)
