// Names the algorithm that a collective runs: a single one such as "ring", or a hierarchical combination such
// as "sequence(mesh_two_shot,nhr)". The AlgorithmChooser picks a spec for each call, and the planner turns it
// into a rank's steps.
//
// A hierarchy arranges the ranks in tiers, such as the ranks of each host and then the hosts, and runs one
// algorithm on each tier (planner/hierarchy.hpp).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "algorithms/family/algorithm.hpp"

namespace troupe {

/// How the algorithms of an AlgorithmSpec are combined.
enum class Combinator : std::uint8_t {
  /// One algorithm runs over all ranks.
  flat,
  /// One tier for each level of the topology (such as hosts, then pods). A reduction goes up the tiers, and
  /// its result comes back down.
  sequence,
  /// Two algorithms, one within groups of ranks (usually hosts) and one between those groups. The data
  /// travels in chunks. Half of the chunks start with each algorithm, so both kinds of link stay busy.
  parallel,
};

/// A combinator and the algorithms ("parts") that it combines, packed into 32 bits so that ranks can compare
/// their choices cheaply.
class AlgorithmSpec {
 public:
  static constexpr std::size_t max_parts = 7;

  AlgorithmSpec(const Algorithm& algorithm) : AlgorithmSpec(Combinator::flat, {&algorithm}) {}
  /// `parts` come from `algorithms()`, lowest tier first: one for `flat`, two for `parallel`, and from two to
  /// `max_parts` for `sequence`. The count is not checked.
  AlgorithmSpec(Combinator combinator, const std::vector<const Algorithm*>& parts);
  /// `id` must come from `id()`.
  explicit AlgorithmSpec(std::uint32_t id) : id_(id) {}

  /// Returns nothing if `name` is not a valid algorithm or combination. Case, dashes and underscores are
  /// ignored.
  static std::optional<AlgorithmSpec> parse(std::string_view name);

  /// The packed form, which is never 0. It is part of the description of a call that ranks compare to detect
  /// a mismatch.
  [[nodiscard]] std::uint32_t id() const { return id_; }
  [[nodiscard]] Combinator combinator() const { return static_cast<Combinator>(id_ & 0xf); }
  [[nodiscard]] std::vector<const Algorithm*> parts() const;
  [[nodiscard]] std::string name() const;

  /// Returns why this spec cannot run the collective, or an empty string if it can. If `strict`, a reduction
  /// must combine the ranks' values from left to right in rank order. If `ordered`, it may group them in any
  /// way, but each left operand must come from lower ranks than the right one.
  [[nodiscard]] std::string_view unsupported_reason(Pattern pattern, bool strict, bool ordered = false) const;
  [[nodiscard]] bool keeps_operand_order(Pattern pattern) const;

  bool operator==(const AlgorithmSpec&) const = default;

 private:
  /// The low four bits hold the combinator. Each further four hold a part's index in `algorithms()`, plus 1.
  std::uint32_t id_;
};

/// Like `AlgorithmSpec::parse`, but also accepts the names that HCCL, Huawei's collective library, gives its
/// broadcast algorithms. If the name is unknown or cannot run the collective, throws an error that lists the
/// algorithms that can.
AlgorithmSpec find_algorithm_spec(std::string_view name, Pattern pattern, bool strict, bool ordered = false);

}  // namespace troupe
