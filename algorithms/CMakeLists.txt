set(family
  family/binomial_tree.cpp family/dissemination.cpp family/double_binary_tree.cpp family/halving_doubling.cpp
  family/mesh_one_shot.cpp family/mesh_two_shot.cpp family/nb.cpp family/nhr.cpp family/pairwise.cpp
  family/registry.cpp family/ring.cpp family/star.cpp)
# Each algorithm has its own `plan`, `spread` and `hops`.
set_source_files_properties(${family} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

troupe_layer(algorithms
  chooser.cpp cost.cpp flow.cpp group.cpp hierarchy.cpp pattern.cpp plan.cpp planner.cpp recipe.cpp routes.cpp
  schedule.cpp timeline.cpp ${family}
  selectors/built_in.cpp selectors/preferences.cpp selectors/registry.cpp selectors/upstream.cpp)
target_link_libraries(troupe_algorithms PUBLIC troupe_messages troupe_platform)

# Only tests verify plans.
troupe_layer(verifier verifier.cpp)
set_target_properties(troupe_verifier PROPERTIES EXCLUDE_FROM_ALL ON)
target_link_libraries(troupe_verifier PUBLIC troupe_algorithms)
