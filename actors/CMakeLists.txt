find_package(CAF 0.17.6...<0.18 REQUIRED)
find_package(nlohmann_json REQUIRED)

# CAF's headers are slow to parse, so the one file that includes them is compiled alone.
troupe_layer(actors runtime/caf_runtime.cpp)
# A collective passes through the loop, the channels and the rank. tests/release/instructions.sh fails if it gets slower.
troupe_batch(troupe_actors rank . EXCEPT gateway rank/gpu runtime/caf_runtime.cpp)
# The vectoriser joins two loads into one. That stalls the processor if the words were just stored separately, as those of
# a message between actors are.
target_compile_options(troupe_actors PRIVATE -fno-tree-slp-vectorize)
troupe_batch(troupe_actors gateway gateway)
troupe_batch(troupe_actors gpu rank/gpu)
target_link_libraries(troupe_actors PUBLIC troupe_algorithms troupe_cuda troupe_fsm troupe_transport
                                    PRIVATE CAF::core nlohmann_json::nlohmann_json)
