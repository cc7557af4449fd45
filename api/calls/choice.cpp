// `Communicator::choice`, which reports the algorithm that a collective would run.
#include <fmt/core.h>

#include "algorithms/chooser.hpp"
#include "api/communicator/member.hpp"

namespace troupe {

Choice Communicator::choice(std::string_view collective, std::size_t bytes, DataType type) const {
  const CommunicatorInfo& group = member()->group();
  const Pattern pattern = find_pattern(collective);
  if (size_of(type) == 0) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("choice: type is {}, which is no known type", static_cast<int>(type)));
  }
  // Each rank of an all_to_allv has its own sizes. All ranks must choose the same algorithm, so the choice
  // ignores the size.
  const bool sized = normalized_name(collective) != normalized_name(name_of(CallKind::all_to_allv));
  const PayloadSize payload = PayloadSize::of_bytes(pattern, bytes, type, group.size());
  AlgorithmChooser chooser(group);
  const AlgorithmChoice decision = chooser.choose(pattern, sized ? payload : PayloadSize());
  Choice choice{{decision.spec.name(), Seconds(chooser.predict(decision.spec, pattern, payload))},
                fmt::format("{}: {}", decision.deciding.selector, decision.deciding.reason),
                {},
                group.tuning_key()};
  for (const auto& [spec, seconds] : chooser.candidates(pattern, payload))
    choice.candidates.push_back({spec.name(), Seconds(seconds)});
  return choice;
}

}  // namespace troupe
