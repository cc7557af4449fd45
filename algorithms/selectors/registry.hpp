// Selectors, by collective and priority. The first that matches decides; one that does not says why.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "algorithms/recipe.hpp"
#include "algorithms/schedule.hpp"

namespace troupe {

class Chooser;

struct Question {
  /// Of the call's largest buffer.
  [[nodiscard]] std::size_t bytes() const;

  Pattern pattern;
  Payload payload;
  Chooser& chooser;
};

struct Answer {
  /// Empty for no match.
  std::optional<Recipe> recipe;
  /// Why it matched, or why not. Empty if the selector is not in use.
  std::string reason;
  /// HCCL's name for the choice, where it has one.
  std::string_view upstream_name{};
};

struct Decision {
  struct Opinion {
    std::string_view selector;
    std::string reason;
  };

  Recipe recipe;
  std::string_view upstream_name;
  Opinion deciding;
  std::vector<Opinion> passed;
};

class Selectors {
 public:
  using Selector = std::function<Answer(const Question&)>;

  /// Lower priorities run first. Throws if the collective has a selector of this priority already.
  void add(Pattern pattern, int priority, std::string_view name, Selector selector);

  /// Throws if none matches.
  [[nodiscard]] Decision select(const Question& question) const;

 private:
  struct Entry {
    std::string_view name;
    Selector selector;
  };

  std::map<Pattern, std::map<int, Entry>> entries_;
};

const Selectors& built_in_selectors();

}  // namespace troupe
