#include "algorithms/selectors/registry.hpp"

#include <fmt/core.h>

#include "algorithms/chooser.hpp"

namespace troupe {

std::size_t SelectionRequest::bytes() const {
  return payload.count * payload.element_bytes * (has_one_vector(pattern) ? 1 : chooser.group().size());
}

void Selectors::add(Pattern pattern, int priority, std::string_view name, Selector selector) {
  const auto [entry, added] = entries_[pattern].try_emplace(priority, Entry{name, std::move(selector)});
  if (added) return;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("the selector \"{}\" cannot have priority {} for {}: \"{}\" has it", name, priority,
                          name_of(pattern), entry->second.name));
}

AlgorithmChoice Selectors::select(const SelectionRequest& request) const {
  std::vector<AlgorithmChoice::SelectorReason> passed;
  if (const auto registered = entries_.find(request.pattern); registered != entries_.end()) {
    for (const auto& [priority, entry] : registered->second) {
      SelectorResult answer = entry.selector(request);
      if (answer.spec)
        return {*answer.spec, answer.hccl_name, {entry.name, std::move(answer.reason)}, std::move(passed)};
      if (!answer.reason.empty()) passed.push_back({entry.name, std::move(answer.reason)});
    }
  }
  std::string message = fmt::format("{}: no match from any selector", name_of(request.pattern));
  for (const auto& [selector, reason] : passed) message += fmt::format(". {}: {}", selector, reason);
  throw Error(ErrorCode::invalid_argument, message);
}

}  // namespace troupe
