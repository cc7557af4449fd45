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

class Recipe {
 public:
  static constexpr std::size_t most_parts = 7;

  Recipe(const Algorithm& algorithm) : Recipe(Combinator::flat, {&algorithm}) {}
  Recipe(Combinator combinator, const std::vector<const Algorithm*>& parts);
  /// From what `id` gave.
  explicit Recipe(std::uint32_t id) : id_(id) {}

  /// Empty if it names nothing. Case, dashes and underscores do not matter.
  static std::optional<Recipe> parse(std::string_view name);

  /// Its number in signatures; never 0.
  [[nodiscard]] std::uint32_t id() const { return id_; }
  [[nodiscard]] Combinator combinator() const { return static_cast<Combinator>(id_ & 0xf); }
  [[nodiscard]] std::vector<const Algorithm*> parts() const;
  [[nodiscard]] std::string name() const;

  /// Why it cannot run this collective; empty if it can.
  [[nodiscard]] std::string_view misfit(Pattern pattern, bool strict) const;

  bool operator==(const Recipe&) const = default;

 private:
  /// Four bits for the combinator, then four for each part.
  std::uint32_t id_;
};

/// Takes HCCL's names for broadcasts too. Throws an error that lists those that fit, if this one does not.
Recipe find_recipe(std::string_view name, Pattern pattern, bool strict);

}  // namespace troupe
