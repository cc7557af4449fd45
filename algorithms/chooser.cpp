#include "algorithms/chooser.hpp"

#include <algorithm>

namespace troupe {
namespace {

bool has_hierarchy(const Topology& topology) {
  return std::ranges::any_of(topology.levels, [&](const Level& level) {
    return level.groups() > 1 && level.groups() < topology.ranks();
  });
}

// Every algorithm alone, and above a mesh or NHR within each host.
std::vector<Recipe> recipes_for(Pattern pattern, const Group& group) {
  using namespace family;
  std::vector<Recipe> recipes;
  for (const Algorithm* algorithm : algorithms()) recipes.emplace_back(*algorithm);
  if (has_hierarchy(group.topology)) {
    const Algorithm* const mesh = mesh_two_shot.serves(pattern) ? &mesh_two_shot : &mesh_one_shot;
    const Algorithm* const inner =
        group.topology.wiring.fabric == Fabric::clos && nhr.serves(pattern) ? &nhr : mesh;
    for (const Algorithm* outer : algorithms()) {
      recipes.emplace_back(Combinator::sequence, std::vector{inner, outer});
      if (inner != &mesh_one_shot)
        recipes.emplace_back(Combinator::sequence, std::vector{&mesh_one_shot, outer});
    }
    for (const Algorithm* outer : {&ring, &nhr})
      recipes.emplace_back(Combinator::parallel, std::vector{inner, outer});
  }
  std::erase_if(recipes, [&](const Recipe& recipe) { return !recipe.misfit(pattern, group.strict).empty(); });
  return recipes;
}

}  // namespace

double Chooser::predict(const Recipe& recipe, Pattern pattern, const Payload& payload) {
  const std::size_t widening = payload.accumulator_bytes / payload.element_bytes;
  const auto known = costs_.try_emplace({recipe.id(), pattern, widening}, recipe, pattern, widening, group_);
  return known.first->second.seconds(payload, group_);
}

std::vector<Candidate> Chooser::candidates(Pattern pattern, const Payload& payload) {
  std::vector<Recipe>& recipes = recipes_[pattern];
  if (recipes.empty()) recipes = recipes_for(pattern, group_);
  std::vector<Candidate> candidates;
  candidates.reserve(recipes.size());
  for (const Recipe& recipe : recipes) candidates.push_back({recipe, predict(recipe, pattern, payload)});
  // Compared as floats, so that equal costs tie however they were added up.
  std::ranges::stable_sort(candidates, {},
                           [](const Candidate& each) { return static_cast<float>(each.seconds); });
  return candidates;
}

}  // namespace troupe
