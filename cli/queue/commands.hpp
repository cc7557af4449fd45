// The subcommands of `troupe queue`, and an option that they share.
#pragma once

#include <string>

#include "cli/command.hpp"
#include "cli/queue/format.hpp"
#include "cli/values.hpp"

namespace troupe::cli {

Command put_command();
Command get_command();
Command work_command();

/// Returns the --binary or --json flag, according to `chosen`. The flag stores `chosen` in `format`, which
/// must outlive it.
inline Option format_option(Format& format, Format chosen, const std::string& help) {
  return {chosen == Format::json ? "--json" : "--binary", "", help, [&format, chosen](const std::string&) {
            if (format != Format::lines) usage_error("give only one of --binary and --json");
            format = chosen;
          }};
}

}  // namespace troupe::cli
