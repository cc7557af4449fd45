find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

troupe_layer(messages)
troupe_batch(troupe_messages messages .)
troupe_optimise_lightly(troupe_messages)
target_link_libraries(troupe_messages PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json)
