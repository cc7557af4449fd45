#include "platform/machine/platform.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <filesystem>
#include <sstream>
#include <troupe/error.hpp>

#include "platform/text/file_limits.hpp"
#include "platform/text/json_node.hpp"

namespace troupe {
namespace {

constexpr double kib = 1024;
constexpr double unbounded = 0x1p53;
constexpr double max_cores = 1e6;

constexpr std::array fields{
    PlatformField{"cores", &Platform::cores, Unit::none, 1, max_cores, true},
    PlatformField{"ai_cores", &Platform::ai_cores, Unit::none, 0, max_cores, true},
    PlatformField{"cube_cores", &Platform::cube_cores, Unit::none, 0, max_cores, true},
    PlatformField{"vector_cores", &Platform::vector_cores, Unit::none, 0, max_cores, true},
    PlatformField{"vector_bytes", &Platform::vector_bytes, Unit::bytes, 0, unbounded},
    PlatformField{"clock_ghz", &Platform::clock_ghz, Unit::none, 0.001, 1000},
    PlatformField{"l0a_bytes", &Platform::l0a_bytes, Unit::bytes, 0, unbounded},
    PlatformField{"l0b_bytes", &Platform::l0b_bytes, Unit::bytes, 0, unbounded},
    PlatformField{"l0c_bytes", &Platform::l0c_bytes, Unit::bytes, 0, unbounded},
    PlatformField{"unified_buffer_bytes", &Platform::unified_buffer_bytes, Unit::bytes, 0, unbounded},
    PlatformField{"l1_bytes", &Platform::l1_bytes, Unit::bytes, 0, unbounded},
    PlatformField{"l2_bytes", &Platform::l2_bytes, Unit::bytes, 0, unbounded},
    PlatformField{"l3_bytes", &Platform::l3_bytes, Unit::bytes, 0, unbounded},
    PlatformField{"staging_bytes", &Platform::staging_bytes, Unit::bytes, 1, unbounded},
    PlatformField{"l2_rating", &Platform::l2_rating, Unit::none, 0, max_cores},
    PlatformField{"hbm_rating", &Platform::hbm_rating, Unit::none, 0, max_cores},
    PlatformField{"link_latency", &Platform::link_latency, Unit::seconds, 0, 10},
    PlatformField{"link_bandwidth", &Platform::link_bandwidth, Unit::rate, 1000, unbounded},
    PlatformField{"link_overhead", &Platform::link_overhead, Unit::seconds, 0, 10},
    PlatformField{"network_latency", &Platform::network_latency, Unit::seconds, 0, 10},
    PlatformField{"network_bandwidth", &Platform::network_bandwidth, Unit::rate, 1000, unbounded},
    PlatformField{"network_overhead", &Platform::network_overhead, Unit::seconds, 0, 10},
    PlatformField{"rdma_overhead", &Platform::rdma_overhead, Unit::seconds, 0, 10},
    PlatformField{"network_contention", &Platform::network_contention, Unit::none, 0, 10},
    PlatformField{"spine_latency", &Platform::spine_latency, Unit::seconds, 1e-9, 10},
    PlatformField{"spine_bandwidth", &Platform::spine_bandwidth, Unit::rate, 1000, unbounded},
    PlatformField{"own_ports", &Platform::own_ports, Unit::none, 0, 1, true},
    PlatformField{"channel_depth", &Platform::channel_depth, Unit::none, 1, 512, true},
    PlatformField{"copy_bandwidth", &Platform::copy_bandwidth, Unit::rate, 1000, unbounded},
    PlatformField{"reduce_bandwidth", &Platform::reduce_bandwidth, Unit::rate, 1000, unbounded},
    PlatformField{"chunk_bytes", &Platform::chunk_bytes, Unit::bytes, kib, 256 * kib},
    PlatformField{"network_chunk_bytes", &Platform::network_chunk_bytes, Unit::bytes, kib, 256 * kib},
    PlatformField{"max_network_chunk_bytes", &Platform::max_network_chunk_bytes, Unit::bytes, kib, 256 * kib},
    PlatformField{"streaming_bytes", &Platform::streaming_bytes, Unit::bytes, 1, unbounded},
};

struct Chip {
  std::string_view name;
  std::string_view file;
};

// The files in chips/, which the build turns into these entries.
constexpr std::array chips{
#include "chips.inc"
};

// Returns what is wrong with the key or the value, or an empty text on success.
std::string set_field(Platform& platform, std::string_view key, std::string_view text) {
  const std::array<std::pair<std::string_view, std::string*>, 3> text_fields{
      {{"name", &platform.name}, {"arch", &platform.arch}, {"core_types", &platform.core_types}}};
  for (const auto& [name, value] : text_fields) {
    if (normalized_name(key) != normalized_name(name)) continue;
    *value = text;
    return {};
  }
  const auto* const field = std::ranges::find(
      fields, normalized_name(key), [](const PlatformField& each) { return normalized_name(each.key); });
  if (field == fields.end()) return fmt::format("there is no key \"{}\"; `troupe info` lists them", key);
  const auto value = parse_quantity(text, field->unit);
  if (!value) return fmt::format("{} is \"{}\", but must be {}", field->key, text, example_of(field->unit));
  if (*value < field->min || *value > field->max) {
    return fmt::format("{} is \"{}\", but must be from {} to {}", field->key, text,
                       format_quantity(field->min, field->unit), format_quantity(field->max, field->unit));
  }
  if (field->whole && *value != std::floor(*value))
    return fmt::format("{} is \"{}\", but must be a whole number", field->key, text);
  platform.*field->value = *value;
  return {};
}

std::optional<Platform> built_in(std::string_view name);

// A figure that the file leaves out comes from the platform that it names as its base, or else from
// `defaults`.
Platform read_chip(const JsonNode& file, Platform defaults) {
  if (const auto version = file.find("version"); version && version->integer(0, 1 << 20) != 1) {
    version->refuse("this release reads version 1");
  }
  Platform platform = std::move(defaults);
  if (const auto base = file.find("base")) {
    std::optional<Platform> known = built_in(base->text());
    if (!known) base->refuse(fmt::format("it must be one of {}", fmt::join(platform_names(), ", ")));
    platform = *std::move(known);
  }
  for (const auto& [key, node] : file.fields()) {
    if (key == "base" || key == "version") continue;
    if (const std::string problem = set_field(platform, key, node.text()); !problem.empty())
      node.refuse(problem);
  }
  return platform;
}

// Chip makers publish none of these figures, so they are assumptions.
Platform default_chip() {
  return {.name = "custom",
          .arch = {},
          .core_types = {},
          .cores = 1,
          .clock_ghz = 1,
          .staging_bytes = 200 * kib * kib,
          .link_latency = 2e-6,
          .link_bandwidth = 25e9,
          .network_latency = 5e-6,
          .network_bandwidth = 12.5e9,
          .link_overhead = 0.2e-6,
          .network_overhead = 0.5e-6,
          .rdma_overhead = 0.5e-6,
          .own_ports = 1,
          .channel_depth = 8};
}

std::optional<Platform> built_in(std::string_view name) {
  if (normalized_name(name) == "host") return describe_host();
  for (const Chip& chip : chips) {
    if (normalized_name(chip.name) != normalized_name(name) &&
        normalized_name(chip.name) != "ascend" + normalized_name(name))
      continue;
    return read_chip(JsonNode::parse(std::string(chip.name), chip.file, max_chip_file_bytes), default_chip());
  }
  return std::nullopt;
}

void derive(Platform& platform) {
  const auto unless_set = [](double& field, double value) { field = field > 0 ? field : value; };
  const auto power_of_two = [](double bytes) {
    return static_cast<double>(std::bit_floor(static_cast<std::uint64_t>(std::min(bytes, unbounded))));
  };
  const double clock = platform.clock_ghz * 1e9;
  // On a chip, all cores work for one rank. On a host, a rank has one core, which moves about six bytes a
  // cycle.
  const bool is_chip = platform.hbm_rating > 0;
  const double workers = is_chip ? platform.cores : 1;
  unless_set(platform.copy_bandwidth, (is_chip ? platform.hbm_rating : 6) * workers * clock);
  const double add_bandwidth =
      platform.vector_bytes > 0 ? platform.vector_bytes / 4 * workers * clock : unbounded;
  unless_set(platform.reduce_bandwidth, std::min(platform.copy_bandwidth, add_bandwidth));

  // A chip's buffer must hold two chunks, for double buffering. On a host, the four chunks that two ranks
  // pass back and forth should take half of the L2 cache.
  const double fitting_bytes = platform.unified_buffer_bytes > 0 ? platform.unified_buffer_bytes / 2
                                                                 : power_of_two(platform.l2_bytes / 8);
  unless_set(platform.chunk_bytes, std::clamp(fitting_bytes, 16 * kib, 256 * kib));
  // A network chunk is the bandwidth-delay product, rounded up to whole packets. A larger one only lengthens
  // queues.
  constexpr double packet = 56 * kib;
  const double packets = std::ceil(platform.network_bandwidth * platform.network_latency / packet);
  // On a chip, a network chunk must also fit the on-chip buffer.
  const double largest = std::min(4 * packet, is_chip ? platform.chunk_bytes : unbounded);
  // A chunk size that the user has set does not grow with the round trip.
  unless_set(platform.max_network_chunk_bytes,
             platform.network_chunk_bytes > 0 ? platform.network_chunk_bytes : largest);
  unless_set(platform.network_chunk_bytes,
             std::min({std::max(packets, 1.0) * packet, largest, platform.max_network_chunk_bytes}));
  // A large last-level cache is shared with many other cores, so one rank can count on only part of it.
  unless_set(platform.streaming_bytes,
             std::clamp(std::max(platform.l2_bytes, platform.l3_bytes) / 4, kib * kib, 16 * kib * kib));
  unless_set(platform.spine_latency, 2 * platform.network_latency);
  unless_set(platform.spine_bandwidth, platform.network_bandwidth);
}

}  // namespace

std::span<const PlatformField> platform_fields() { return fields; }

std::vector<std::string> platform_names() {
  std::vector<std::string> names{"host"};
  for (const Chip& chip : chips) names.emplace_back(chip.name);
  return names;
}

Platform load_platform(std::string_view chip, std::string_view overrides) {
  std::optional<Platform> platform = built_in(chip);
  if (std::error_code unreadable; !platform && !std::filesystem::exists(chip, unreadable)) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("TROUPE_CHIP or --chip: \"{}\" is neither a file nor one of {}", chip,
                            fmt::join(platform_names(), ", ")));
  }
  if (!platform)
    platform = read_chip(JsonNode::read("chip file", std::string(chip), max_chip_file_bytes), default_chip());

  std::istringstream list{std::string(overrides)};
  for (std::string item; std::getline(list, item, ',');) {
    if (normalized_name(item).empty()) continue;
    const std::size_t equals = item.find('=');
    const std::string problem = equals == std::string::npos
                                    ? fmt::format("\"{}\" must be KEY=VALUE", item)
                                    : set_field(*platform, item.substr(0, equals), item.substr(equals + 1));
    if (!problem.empty()) throw Error(ErrorCode::invalid_argument, "TROUPE_PLATFORM or --set: " + problem);
  }
  derive(*platform);
  return *std::move(platform);
}

}  // namespace troupe
