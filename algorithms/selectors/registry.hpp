// A selector is a rule for choosing a collective's algorithm, such as "use the tuning file". Selectors run in
// order of priority, and the first that matches decides. Those that do not match give a reason, which `troupe
// plan` shows. Each kind of collective (`Pattern`) has its own list of selectors, which the AlgorithmChooser
// runs.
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

/// The call that an algorithm is needed for. `chooser` gives access to the communicator's description and to
/// the cost model.
struct SelectionRequest {
  /// The size in bytes of the call's largest buffer.
  [[nodiscard]] std::size_t bytes() const;
  /// Returns the counts of the call's size class for which `classify(bytes)` has the value that it has for
  /// this call. The sizes that have one value must be consecutive.
  [[nodiscard]] CountRange counts_alike(const std::function<std::size_t(std::size_t)>& classify) const;

  Pattern pattern;
  PayloadSize payload;
  AlgorithmChooser& chooser;
};

/// What one selector returns.
struct SelectorResult {
  /// Empty if the selector does not match.
  std::optional<AlgorithmSpec> spec;
  /// Why the selector matched or did not. Empty if it is not configured, and so has nothing to report.
  std::string reason;
  /// The name that HCCL, Huawei's collective library, gives the chosen algorithm. Empty unless one of HCCL's
  /// names or rules led to the choice.
  std::string_view hccl_name{};
  /// Ranks reuse a choice within a size class (count_range.hpp). A selector that may answer differently for
  /// other counts of the class must say here for which counts its answer holds, even if it did not match.
  CountRange counts{};
};

/// The chosen algorithm, with the reasons for the choice.
struct AlgorithmChoice {
  struct SelectorReason {
    std::string_view selector;
    std::string reason;
  };

  AlgorithmSpec spec;
  std::string_view hccl_name;
  /// The selector that matched.
  SelectorReason deciding;
  /// The earlier selectors that did not match and gave a reason.
  std::vector<SelectorReason> passed;
  /// A call that differs only in its count gets the same algorithm, if that count is one of these.
  CountRange counts;
};

/// The registered selectors of each collective.
class Selectors {
 public:
  using Selector = std::function<SelectorResult(const SelectionRequest&)>;

  /// Registers a selector. Lower priority numbers run first, and `name` must outlive this object. Throws if
  /// the collective already has a selector with this priority.
  void add(Pattern pattern, int priority, std::string_view name, Selector selector);

  /// Runs the selectors in order. If none matches, throws an error with their reasons.
  [[nodiscard]] AlgorithmChoice select(const SelectionRequest& request) const;

 private:
  struct Entry {
    std::string_view name;
    Selector selector;
  };

  std::map<Pattern, std::map<int, Entry>> entries_;
};

/// The standard selectors, in order: the algorithm that the user forced, the fastest that `troupe tune`
/// measured, HCCL's rules for a broadcast, fewer hops for a long round trip, and the lowest predicted time.
/// The object is never destroyed.
const Selectors& built_in_selectors();

}  // namespace troupe
