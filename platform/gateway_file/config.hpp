// What a gateway file says. A value that these functions give is valid as a whole.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <troupe/options.hpp>
#include <vector>

namespace troupe::gateway {

inline constexpr std::size_t max_group_depth = 65'536;
inline constexpr std::size_t max_queue_depth = 1'000'000'000;
inline constexpr std::size_t max_batch = 4096;
inline constexpr std::size_t max_routes = 65'536;
inline constexpr std::size_t max_entities = 65'536;
inline constexpr std::size_t max_members = 1000;
inline constexpr std::size_t max_name_bytes = 128;
inline constexpr std::size_t max_gateway_name_bytes = 64;

/// Every gateway has this queue, whether or not its file declares it.
inline constexpr std::string_view default_dead_letters = "dead-letters";

enum class Durability : std::uint8_t { crash, power, none };

struct QueueConfig {
  bool operator==(const QueueConfig&) const = default;

  std::size_t depth = 128;
  /// 0 for no limit.
  std::size_t max_bytes = 0;
  bool overwrite = false;
  /// The least number of producers that must end a stream.
  std::size_t producers = 1;
  Seconds ack_timeout = never;
  /// 0 for no limit.
  int max_deliveries = 5;
  /// Empty in the default dead-letter queue.
  std::string dead_letter{default_dead_letters};
  /// 0 and `never` if it does not batch. With a timeout alone, the count is the depth or `max_batch`.
  std::size_t batch_count = 0;
  Seconds batch_timeout = never;
  Durability durability = Durability::crash;
  /// How long a stream waits for a producer that takes the place of one that died.
  Seconds replacement_timeout{10};
};

enum class GroupPolicy : std::uint8_t { hash, broadcast, dynamic };

struct GroupConfig {
  bool operator==(const GroupConfig&) const = default;

  GroupPolicy policy = GroupPolicy::hash;
  /// Queues and channels.
  std::vector<std::string> members;
  // As a source.
  Seconds gap_timeout = never;
  std::size_t depth = 1024;
};

struct ChannelConfig {
  bool operator==(const ChannelConfig&) const = default;

  int peer_rank = 0;
  int tag = 0;
  std::size_t depth = 128;
};

struct Route {
  auto operator<=>(const Route&) const = default;

  std::string from;
  std::string to;
};

struct HostPort {
  bool operator==(const HostPort&) const = default;

  /// A name or an address, without brackets.
  std::string host;
  std::uint16_t port = 0;
};

struct Config {
  std::string name;
  int rank = 0;
  /// By rank, this gateway's own included.
  std::map<int, HostPort> peers;
  /// Port 0 if the file has none; it then listens at its own entry of `peers`, if it has one.
  HostPort listen;
  // Paths, made absolute from the file's folder. Empty for none.
  std::string secret_file;
  std::string socket;
  std::string state;
  /// It starts without the damaged records of its log, instead of refusing to.
  bool skip_damage = false;
  std::set<std::uint32_t> allowed_users;
  std::set<std::uint32_t> allowed_groups;
  Seconds drain_timeout{5};

  // The three kinds share one set of names.
  std::map<std::string, QueueConfig> queues;
  std::map<std::string, GroupConfig> groups;
  std::map<std::string, ChannelConfig> channels;
  std::set<Route> routes;
};

struct EditResult {
  Config config;
  /// What is removed may still hold messages.
  bool discard = false;
};

// Each throws an invalid_argument error that names the file, the place in it and the cause.
Config read_config(const std::string& path);
Config parse_config(std::string_view text);
EditResult edit_config(const Config& config, std::string_view edits);

/// The file's `state`, or else the folder that the environment gives this gateway. Throws if there is none.
std::string state_folder(const Config& config);

/// A gateway file that reads back as `config`.
std::string write_config(const Config& config);

/// As a file spells it.
std::string describe(const HostPort& address);

}  // namespace troupe::gateway
