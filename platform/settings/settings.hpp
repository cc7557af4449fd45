// A process's settings, which come from the TROUPE_ environment variables and from JoinOptions. They are read
// and checked each time the process joins a job, that is, connects to the job's other processes (its peers).
// docs/settings.md describes the variables.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <troupe/options.hpp>
#include <vector>

#include "platform/os/log.hpp"

namespace troupe {

/// Looks up an environment variable, and returns nothing if it is unset or empty. Tests pass their own.
using Environment = std::function<std::optional<std::string>(const char* name)>;

/// The Environment of this process.
std::optional<std::string> process_environment(const char* name);

/// Troupe's folder in the user's configuration folder. Empty if neither XDG_CONFIG_HOME nor HOME is set.
std::string config_folder(const Environment& environment = process_environment);

/// The values of TROUPE_ENCRYPTION.
enum class Encryption : std::uint8_t {
  tcp,       // TCP that leaves the host is encrypted
  off,       // nothing is, unless the peer asks for it
  required,  // all TCP is, even on loopback, and transports that bypass sockets are ruled out
};

struct Settings {
  bool operator==(const Settings&) const = default;
  [[nodiscard]] bool allows(std::string_view transport) const {
    return std::ranges::count(transports, transport) > 0;
  }
  /// The value of a variable that a transport has declared as its own, if it is set.
  [[nodiscard]] std::optional<std::string> variable(const std::string& name) const {
    const auto found = transport_variables.find(name);
    return found == transport_variables.end() ? std::nullopt : std::optional(found->second);
  }

  /// What an error tells the user to raise if `timeout` was too short.
  [[nodiscard]] std::string_view timeout_name() const {
    return timeout_is_argument ? "timeout=" : "TROUPE_TIMEOUT";
  }

  /// The names of the transports (ways of moving bytes, such as "shm" and "tcp") that this process may use,
  /// in order of preference.
  std::vector<std::string> transports;
  std::map<std::string, std::string> transport_variables;
  /// The time limit for a join, a collective or a send.
  Seconds timeout{600};
  /// The program gave `timeout`, so TROUPE_TIMEOUT has no effect.
  bool timeout_is_argument = false;
  /// How long a peer may send nothing, not even a heartbeat, before it is treated as failed.
  Seconds peer_timeout{30};
  /// How long a client of a gateway (Troupe's message broker) tries to reconnect to it. With 0 it fails at
  /// once.
  Seconds reconnect_timeout{60};
  /// The shared secret that peers must prove they know before they may connect. Empty if none is set.
  std::string secret;
  /// True if no secret is set and TROUPE_SECRET is not "off". A job that listens beyond its host then takes
  /// its secret from a file in the user's configuration folder.
  bool uses_default_secret = true;
  Encryption encryption = Encryption::tcp;
  /// The names of the network interfaces that this process may use. A name that ends in * stands for all
  /// that start with the rest of it. Empty allows all.
  std::vector<std::string> interfaces;
  /// The variable that gave `interfaces`, for messages.
  std::string_view interfaces_variable = "TROUPE_INTERFACES";
  /// How many bytes this process may spend on keeping long or fast network paths full.
  std::size_t network_memory = std::size_t{128} << 20;
  /// The path of each rank's trace file, in which %r stands for the rank. Empty for no trace.
  std::string trace;
  /// The file to which a failing rank appends its last calls: a path, "off", or empty for the default.
  std::string record;
  /// As `JoinOptions::strict`: reductions combine their values in rank order.
  bool strict = false;
  std::size_t max_waiting_sends = JoinOptions().max_waiting_sends;
  std::size_t small_message_buffer = 0;
  /// For tests. Troupe's internal actors normally call each other's handlers directly; this queues every
  /// message instead.
  bool mailbox_dispatch = false;
  LogLevel log_level = LogLevel::warn;
};

/// Reads everything except `transports` and `transport_variables`, which `read_settings` in
/// transport/settings.hpp adds. `options` take precedence over variables. Throws `invalid_argument`, naming
/// the variable or option, if a value is wrong.
Settings read_general_settings(const JoinOptions& options,
                               const Environment& environment = process_environment);

std::string_view without_outer_blanks(std::string_view text);

/// Reads a whole number from `min` to `max`. Otherwise it throws an error that names `source`, which is the
/// variable or option that held the text.
int parse_int(std::string_view source, std::string_view text, int min, int max);

/// Reads a positive time such as "0.5", "500ms" or "never". It throws as `parse_int` does.
Seconds parse_seconds(std::string_view source, std::string_view text);

}  // namespace troupe
