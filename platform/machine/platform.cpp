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
constexpr double any = 0x1p53;
constexpr double max_cores = 1e6;

constexpr std::array figures{
    PlatformField{"cores", &Platform::cores, Unit::none, 1, max_cores, true},
    PlatformField{"ai_cores", &Platform::ai_cores, Unit::none, 0, max_cores, true},
    PlatformField{"cube_cores", &Platform::cube_cores, Unit::none, 0, max_cores, true},
    PlatformField{"vector_cores", &Platform::vector_cores, Unit::none, 0, max_cores, true},
    PlatformField{"vector_bytes", &Platform::vector_bytes, Unit::bytes, 0, any},
    PlatformField{"clock_ghz", &Platform::clock_ghz, Unit::none, 0.001, 1000},
    PlatformField{"l0a_bytes", &Platform::l0a_bytes, Unit::bytes, 0, any},
    PlatformField{"l0b_bytes", &Platform::l0b_bytes, Unit::bytes, 0, any},
    PlatformField{"l0c_bytes", &Platform::l0c_bytes, Unit::bytes, 0, any},
    PlatformField{"unified_buffer_bytes", &Platform::unified_buffer_bytes, Unit::bytes, 0, any},
    PlatformField{"l1_bytes", &Platform::l1_bytes, Unit::bytes, 0, any},
    PlatformField{"l2_bytes", &Platform::l2_bytes, Unit::bytes, 0, any},
    PlatformField{"l3_bytes", &Platform::l3_bytes, Unit::bytes, 0, any},
    PlatformField{"staging_bytes", &Platform::staging_bytes, Unit::bytes, 1, any},
    PlatformField{"l2_rating", &Platform::l2_rating, Unit::none, 0, max_cores},
    PlatformField{"hbm_rating", &Platform::hbm_rating, Unit::none, 0, max_cores},
    PlatformField{"link_latency", &Platform::link_latency, Unit::seconds, 0, 10},
    PlatformField{"link_bandwidth", &Platform::link_bandwidth, Unit::rate, 1000, any},
    PlatformField{"link_overhead", &Platform::link_overhead, Unit::seconds, 0, 10},
    PlatformField{"network_latency", &Platform::network_latency, Unit::seconds, 0, 10},
    PlatformField{"network_bandwidth", &Platform::network_bandwidth, Unit::rate, 1000, any},
    PlatformField{"network_overhead", &Platform::network_overhead, Unit::seconds, 0, 10},
    PlatformField{"network_contention", &Platform::network_contention, Unit::none, 0, 10},
    PlatformField{"spine_latency", &Platform::spine_latency, Unit::seconds, 1e-9, 10},
    PlatformField{"spine_bandwidth", &Platform::spine_bandwidth, Unit::rate, 1000, any},
    PlatformField{"own_ports", &Platform::own_ports, Unit::none, 0, 1, true},
    PlatformField{"channel_depth", &Platform::channel_depth, Unit::none, 1, 512, true},
    PlatformField{"copy_bandwidth", &Platform::copy_bandwidth, Unit::rate, 1000, any},
    PlatformField{"reduce_bandwidth", &Platform::reduce_bandwidth, Unit::rate, 1000, any},
    PlatformField{"chunk_bytes", &Platform::chunk_bytes, Unit::bytes, kib, 256 * kib},
    PlatformField{"network_chunk_bytes", &Platform::network_chunk_bytes, Unit::bytes, kib, 256 * kib},
    PlatformField{"streaming_bytes", &Platform::streaming_bytes, Unit::bytes, 1, any},
};

struct Chip {
  std::string_view name;
  std::string_view file;
};

// The files in chips/, which the build turns into these entries.
constexpr std::array chips{
#include "chips.inc"
};

// Gives what is wrong, or nothing.
std::string set(Platform& platform, std::string_view key, std::string_view text) {
  const std::array<std::pair<std::string_view, std::string*>, 3> words{
      {{"name", &platform.name}, {"arch", &platform.arch}, {"core_types", &platform.core_types}}};
  for (const auto& [name, value] : words) {
    if (normalized_name(key) != normalized_name(name)) continue;
    *value = text;
    return {};
  }
  const auto* const figure = std::ranges::find(
      figures, normalized_name(key), [](const PlatformField& each) { return normalized_name(each.key); });
  if (figure == figures.end()) return fmt::format("there is no key \"{}\"; `troupe info` lists them", key);
  const auto value = parse_quantity(text, figure->unit);
  if (!value) return fmt::format("{} is \"{}\", but must be {}", figure->key, text, example_of(figure->unit));
  if (*value < figure->min || *value > figure->max) {
    return fmt::format("{} is \"{}\", but must be from {} to {}", figure->key, text,
                       format_quantity(figure->min, figure->unit),
                       format_quantity(figure->max, figure->unit));
  }
  if (figure->whole && *value != std::floor(*value))
    return fmt::format("{} is \"{}\", but must be a whole number", figure->key, text);
  platform.*figure->value = *value;
  return {};
}

std::optional<Platform> built_in(std::string_view name);

// What a file leaves out is as in its base, or else as in `defaults`.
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
    if (const std::string problem = set(platform, key, node.text()); !problem.empty()) node.refuse(problem);
  }
  return platform;
}

// The makers publish none of these, so they are assumptions.
Platform any_chip() {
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
          .own_ports = 1,
          .channel_depth = 8};
}

std::optional<Platform> built_in(std::string_view name) {
  if (normalized_name(name) == "host") return describe_host();
  for (const Chip& chip : chips) {
    if (normalized_name(chip.name) != normalized_name(name) &&
        normalized_name(chip.name) != "ascend" + normalized_name(name))
      continue;
    return read_chip(JsonNode::parse(std::string(chip.name), chip.file, max_chip_file_bytes), any_chip());
  }
  return std::nullopt;
}

void derive(Platform& platform) {
  const auto unless_set = [](double& figure, double value) { figure = figure > 0 ? figure : value; };
  const auto power_of_two = [](double bytes) {
    return static_cast<double>(std::bit_floor(static_cast<std::uint64_t>(std::min(bytes, any))));
  };
  const double clock = platform.clock_ghz * 1e9;
  // On a chip all the cores work for one rank. On a host one does, and moves about six bytes a cycle.
  const bool is_chip = platform.hbm_rating > 0;
  const double workers = is_chip ? platform.cores : 1;
  unless_set(platform.copy_bandwidth, (is_chip ? platform.hbm_rating : 6) * workers * clock);
  const double adding = platform.vector_bytes > 0 ? platform.vector_bytes / 4 * workers * clock : any;
  unless_set(platform.reduce_bandwidth, std::min(platform.copy_bandwidth, adding));

  // Two chunks take turns in a chip's buffer. On a host, the four that are being traded should fit its cache
  // twice.
  const double fitting = platform.unified_buffer_bytes > 0 ? platform.unified_buffer_bytes / 2
                                                           : power_of_two(platform.l2_bytes / 8);
  unless_set(platform.chunk_bytes, std::clamp(fitting, 16 * kib, 256 * kib));
  // A chunk covers what the network has in flight, in whole packets. A larger one only lengthens the queues.
  constexpr double packet = 56 * kib;
  const double packets = std::ceil(platform.network_bandwidth * platform.network_latency / packet);
  // On a chip it must fit the buffer too.
  unless_set(platform.network_chunk_bytes,
             std::min(std::clamp(packets, 1.0, 4.0) * packet, is_chip ? platform.chunk_bytes : any));
  // A large last cache is shared with many other cores.
  unless_set(platform.streaming_bytes,
             std::clamp(std::max(platform.l2_bytes, platform.l3_bytes) / 4, kib * kib, 16 * kib * kib));
  unless_set(platform.spine_latency, 2 * platform.network_latency);
  unless_set(platform.spine_bandwidth, platform.network_bandwidth);
}

}  // namespace

std::span<const PlatformField> platform_fields() { return figures; }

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
    platform = read_chip(JsonNode::read("chip file", std::string(chip), max_chip_file_bytes), any_chip());

  std::istringstream list{std::string(overrides)};
  for (std::string item; std::getline(list, item, ',');) {
    if (normalized_name(item).empty()) continue;
    const std::size_t equals = item.find('=');
    const std::string problem = equals == std::string::npos
                                    ? fmt::format("\"{}\" must be KEY=VALUE", item)
                                    : set(*platform, item.substr(0, equals), item.substr(equals + 1));
    if (!problem.empty()) throw Error(ErrorCode::invalid_argument, "TROUPE_PLATFORM or --set: " + problem);
  }
  derive(*platform);
  return *std::move(platform);
}

}  // namespace troupe
