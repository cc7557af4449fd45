find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

troupe_layer(messages names.cpp signature.cpp survey.cpp type_label.cpp wire.cpp)
target_link_libraries(troupe_messages PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json)
