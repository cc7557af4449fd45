troupe_layer(algorithms
  chooser.cpp cost.cpp flow.cpp group.cpp hierarchy.cpp pattern.cpp plan.cpp planner.cpp recipe.cpp routes.cpp
  schedule.cpp timeline.cpp verifier.cpp
  family/binomial_tree.cpp family/dissemination.cpp family/double_binary_tree.cpp family/halving_doubling.cpp
  family/mesh_one_shot.cpp family/mesh_two_shot.cpp family/nb.cpp family/nhr.cpp family/pairwise.cpp
  family/registry.cpp family/ring.cpp family/star.cpp
  selectors/built_in.cpp selectors/preferences.cpp selectors/registry.cpp selectors/upstream.cpp)
target_link_libraries(troupe_algorithms PUBLIC troupe_messages troupe_platform)
