find_package(spdlog REQUIRED)

add_subdirectory(kernels)
troupe_layer(platform log.cpp launcher.cpp host.cpp settings.cpp system.cpp)
target_link_libraries(troupe_platform PUBLIC spdlog::spdlog troupe_kernels)
