#include "algorithms/selectors/registry.hpp"

#include <fmt/core.h>

#include <numeric>

#include "algorithms/chooser.hpp"

namespace troupe {

std::size_t SelectionRequest::bytes() const {
  return payload.count * payload.element_bytes * (has_one_vector(pattern) ? 1 : chooser.group().size());
}

CountRange SelectionRequest::counts_alike(const std::function<std::size_t(std::size_t)>& classify) const {
  const std::size_t own = classify(bytes());
  // A binary search for the last count that is alike, on the way from this call's count to `limit`.
  const auto furthest = [&](std::size_t limit) {
    std::size_t alike = payload.count;
    while (alike != limit) {
      const std::size_t middle = std::midpoint(limit, alike);
      if (classify(SelectionRequest{pattern, payload.with_count(middle), chooser}.bytes()) == own) {
        alike = middle;
      } else {
        limit = middle > alike ? middle - 1 : middle + 1;
      }
    }
    return alike;
  };
  const CountRange size_class = size_class_of(payload.count);
  return {furthest(size_class.first), furthest(size_class.last)};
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
  CountRange counts = size_class_of(request.payload.count);
  if (const auto registered = entries_.find(request.pattern); registered != entries_.end()) {
    for (const auto& [priority, entry] : registered->second) {
      SelectorResult answer = entry.selector(request);
      counts = counts.intersection(answer.counts);
      if (answer.spec)
        return {*answer.spec,
                answer.hccl_name,
                {entry.name, std::move(answer.reason)},
                std::move(passed),
                counts};
      if (!answer.reason.empty()) passed.push_back({entry.name, std::move(answer.reason)});
    }
  }
  std::string message = fmt::format("{}: no match from any selector", name_of(request.pattern));
  for (const auto& [selector, reason] : passed) message += fmt::format(". {}: {}", selector, reason);
  throw Error(ErrorCode::invalid_argument, message);
}

}  // namespace troupe
