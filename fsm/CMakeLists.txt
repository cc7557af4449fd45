troupe_layer(fsm names.cpp)
target_link_libraries(troupe_fsm PUBLIC troupe_messages)
