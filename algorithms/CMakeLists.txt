# Each algorithm is compiled alone, since they all give their private functions the same names.
file(GLOB family CONFIGURE_DEPENDS family/*.cpp)
troupe_layer(algorithms ${family})
troupe_batch(troupe_algorithms planning . EXCEPT family analysis/verifier.cpp)
target_link_libraries(troupe_algorithms PUBLIC troupe_messages troupe_platform)

# Only tests verify plans.
troupe_layer(verifier analysis/verifier.cpp)
set_target_properties(troupe_verifier PROPERTIES EXCLUDE_FROM_ALL ON)
target_link_libraries(troupe_verifier PUBLIC troupe_algorithms)
