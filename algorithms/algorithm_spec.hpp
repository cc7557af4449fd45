// An algorithm, or a hierarchy of them, as a user names it: "ring", or "sequence(mesh_two_shot,nhr)".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "algorithms/family/algorithm.hpp"

namespace troupe {

enum class Combinator : std::uint8_t {
  flat,
  /// Level by level, from the lowest.
  sequence,
  /// Half the chunks go within groups first, and half between groups first.
  parallel,
};

class AlgorithmSpec {
 public:
  static constexpr std::size_t max_parts = 7;

  AlgorithmSpec(const Algorithm& algorithm) : AlgorithmSpec(Combinator::flat, {&algorithm}) {}
  AlgorithmSpec(Combinator combinator, const std::vector<const Algorithm*>& parts);
  /// From what `id` gave.
  explicit AlgorithmSpec(std::uint32_t id) : id_(id) {}

  /// Empty if it names nothing. Case, dashes and underscores do not matter.
  static std::optional<AlgorithmSpec> parse(std::string_view name);

  /// Its number in signatures; never 0.
  [[nodiscard]] std::uint32_t id() const { return id_; }
  [[nodiscard]] Combinator combinator() const { return static_cast<Combinator>(id_ & 0xf); }
  [[nodiscard]] std::vector<const Algorithm*> parts() const;
  [[nodiscard]] std::string name() const;

  /// Why it cannot run this collective; empty if it can.
  [[nodiscard]] std::string_view unsupported_reason(Pattern pattern, bool strict) const;

  bool operator==(const AlgorithmSpec&) const = default;

 private:
  /// Four bits for the combinator, then four for each part.
  std::uint32_t id_;
};

/// Takes HCCL's names for broadcasts too. Throws an error that lists those that fit, if this one does not.
AlgorithmSpec find_algorithm_spec(std::string_view name, Pattern pattern, bool strict);

}  // namespace troupe
