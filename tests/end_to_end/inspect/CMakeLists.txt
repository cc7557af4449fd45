add_executable(player player.cpp)
target_link_libraries(player PRIVATE Troupe::troupe)
troupe_warnings(player)

foreach(script jobs.sh record.sh trace.sh)
  troupe_script_tests(${script} PLAYER=$<TARGET_FILE:player>)
endforeach()
