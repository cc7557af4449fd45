// The --chip and --set options, with which `troupe plan` and `troupe info` describe a machine other than this
// one. Troupe chooses a collective's algorithm from a machine's latencies and bandwidths. A "chip" is a named
// set of those values, and --set overrides single values.
#pragma once

#include <troupe/detail/transports.hpp>

#include "cli/command.hpp"
#include "platform/settings/selection_config.hpp"
#include "platform/settings/variables.hpp"

namespace troupe::cli {

/// Applies the options as if they were environment variables: --chip replaces TROUPE_CHIP, and --set is
/// appended to TROUPE_PLATFORM. Each option therefore means exactly what its variable means to a job.
struct MachineOptions {
  /// The options store their values in this object, so the object must outlive them and must not move.
  [[nodiscard]] std::vector<Option> options() {
    using Text = const std::string&;
    return {
        {"--chip", "NAME", "host, a chip such as Ascend910B, or a chip file",
         [this](Text text) { chip = text; }},
        {"--set", "KEY=VALUE,...", "Override values that `troupe info` prints",
         [this](Text text) { overrides = text; }},
    };
  }

  /// Reads the environment's settings for choosing algorithms, with the two options applied. Also warns of
  /// any TROUPE_* variable that nothing reads, since that is probably a typo.
  [[nodiscard]] SelectionConfig selection_config() const {
    warn_of_unknown_variables(detail::transport_variables());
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
