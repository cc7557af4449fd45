#include <fmt/core.h>

#include "algorithms/chooser.hpp"
#include "api/member.hpp"

namespace troupe {

Choice Communicator::choice(std::string_view collective, std::size_t bytes, DataType type) const {
  const Group& group = member()->group();
  const Pattern pattern = find_pattern(collective);
  if (size_of(type) == 0) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("choice: type is {}, which is no known type", static_cast<int>(type)));
  }
  // The ranks of an all_to_allv know no size in common.
  const bool sized = simplified(collective) != simplified(name_of(Collective::all_to_allv));
  const Payload payload = Payload::of_bytes(pattern, bytes, type, group.size());
  Chooser chooser(group);
  const Decision decision = chooser.choose(pattern, sized ? payload : Payload());
  Choice choice{{decision.recipe.name(), Seconds(chooser.predict(decision.recipe, pattern, payload))},
                fmt::format("{}: {}", decision.deciding.selector, decision.deciding.reason),
                {},
                group.job()};
  for (const auto& [recipe, seconds] : chooser.candidates(pattern, payload))
    choice.candidates.push_back({recipe.name(), Seconds(seconds)});
  return choice;
}

}  // namespace troupe
