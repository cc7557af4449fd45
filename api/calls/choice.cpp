// `Communicator::choice`, which reports the algorithm that a collective would run.
#include <fmt/core.h>

#include "algorithms/chooser.hpp"
#include "api/communicator/member.hpp"

namespace troupe {

Choice Communicator::choice(std::string_view collective, std::size_t bytes, DataType type) const {
  const CommunicatorInfo& group = member()->group();
  const CallKind kind = find_collective(collective);
  const Pattern pattern = pattern_of(kind);
  if (size_of(type) == 0) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("choice: type is {}, which is no known type", static_cast<int>(type)));
  }
  const PayloadSize payload = PayloadSize::of_call(kind, bytes, type, group.size());
  AlgorithmChooser chooser(group);
  const AlgorithmChoice decision = chooser.choose(pattern, payload);
  Choice choice{{decision.spec.name(), Seconds(chooser.predict(decision.spec, pattern, payload))},
                fmt::format("{}: {}", decision.deciding.selector, decision.deciding.reason),
                {},
                group.tuning_key()};
  for (const auto& [spec, seconds] : chooser.candidates(pattern, payload))
    choice.candidates.push_back({spec.name(), Seconds(seconds)});
  return choice;
}

}  // namespace troupe
