troupe_layer(fsm machine.cpp)
target_link_libraries(troupe_fsm PUBLIC troupe_messages)
