// The TROUPE_ variables, read and checked once a join.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <troupe/options.hpp>
#include <vector>

#include "platform/os/log.hpp"

namespace troupe {

/// Looks a variable up. An empty one counts as unset.
using Environment = std::function<std::optional<std::string>(const char* name)>;

std::optional<std::string> process_environment(const char* name);

/// Troupe's folder in the user's configuration folder. Empty if the environment names no home.
std::string config_folder(const Environment& environment = process_environment);

struct VerbsSettings {
  /// Empty, 0 and -1 leave the choice to Troupe.
  std::string device;
  int port = 0;
  int gid_index = -1;
  int traffic_class = 0;
  int service_level = 0;
};

struct Settings {
  [[nodiscard]] bool allows(std::string_view transport) const {
    return std::ranges::count(transports, transport) > 0;
  }

  std::vector<std::string> transports{"shm", "verbs", "tcp"};
  VerbsSettings verbs;
  std::string mmio_path;
  Seconds timeout{600};
  Seconds peer_timeout{30};
  /// How long a gateway's client tries to reach it again. 0 fails at once.
  Seconds reconnect_timeout{60};
  /// Empty if none is set.
  std::string secret;
  /// No secret is set, and neither is TROUPE_SECRET=off.
  bool uses_default_secret = true;
  /// A path in which %r stands for the rank; empty for no trace.
  std::string trace;
  /// A path, "off", or empty for the default.
  std::string record;
  bool strict = false;
  bool mailbox_dispatch = false;
  LogLevel log_level = LogLevel::warn;
};

/// Throws an error that names the variable or option at fault.
Settings read_settings(const JoinOptions& options, const Environment& environment = process_environment);

/// Reads this process's settings, sets its log level, and warns of variables that it does not know.
Settings apply_settings(const JoinOptions& options);

/// Reads a whole number between the bounds, or throws an error that names `source`.
int parse_int(std::string_view source, std::string_view text, int min, int max);

/// The same for a positive time: "0.5", "500ms" or "never".
Seconds parse_seconds(std::string_view source, std::string_view text);

}  // namespace troupe
