// Selectors, by collective and priority. The first that matches decides; one that does not says why.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "algorithms/algorithm_spec.hpp"
#include "algorithms/chunking.hpp"

namespace troupe {

class AlgorithmChooser;

struct SelectionRequest {
  /// Of the call's largest buffer.
  [[nodiscard]] std::size_t bytes() const;

  Pattern pattern;
  PayloadSize payload;
  AlgorithmChooser& chooser;
};

struct SelectorResult {
  /// Empty for no match.
  std::optional<AlgorithmSpec> spec;
  /// Why it matched, or why not. Empty if the selector is not in use.
  std::string reason;
  /// HCCL's name for the choice, where it has one.
  std::string_view hccl_name{};
};

struct AlgorithmChoice {
  struct SelectorReason {
    std::string_view selector;
    std::string reason;
  };

  AlgorithmSpec spec;
  std::string_view hccl_name;
  SelectorReason deciding;
  std::vector<SelectorReason> passed;
};

class Selectors {
 public:
  using Selector = std::function<SelectorResult(const SelectionRequest&)>;

  /// Lower priorities run first. Throws if the collective has a selector of this priority already.
  void add(Pattern pattern, int priority, std::string_view name, Selector selector);

  /// Throws if none matches.
  [[nodiscard]] AlgorithmChoice select(const SelectionRequest& request) const;

 private:
  struct Entry {
    std::string_view name;
    Selector selector;
  };

  std::map<Pattern, std::map<int, Entry>> entries_;
};

const Selectors& built_in_selectors();

}  // namespace troupe
