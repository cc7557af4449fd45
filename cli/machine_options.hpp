// The options by which `plan` and `info` describe another machine than this one.
#pragma once

#include "cli/command.hpp"
#include "platform/settings/selection_config.hpp"
#include "platform/settings/variables.hpp"

namespace troupe::cli {

/// Stands in for the variables that a job would read, so that a flag means just what its variable does.
struct MachineOptions {
  [[nodiscard]] std::vector<Option> options() {
    using Text = const std::string&;
    return {
        {"--chip", "NAME", "host, a chip such as Ascend910B, or a chip file",
         [this](Text text) { chip = text; }},
        {"--set", "KEY=VALUE,...", "Override values that `troupe info` prints",
         [this](Text text) { overrides = text; }},
    };
  }

  [[nodiscard]] SelectionConfig policy() const {
    warn_of_unknown_variables();
    return read_selection_config([this](const char* name) {
      if (name == std::string_view("TROUPE_CHIP") && chip) return chip;
      if (name != std::string_view("TROUPE_PLATFORM")) return process_environment(name);
      return std::optional(process_environment(name).value_or("") + "," + overrides);
    });
  }

  std::optional<std::string> chip;
  std::string overrides;
};

}  // namespace troupe::cli
