// Reads the single values of a gateway file.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "platform/gateway_file/config.hpp"
#include "platform/text/json_node.hpp"

namespace troupe::gateway {

inline constexpr int max_peers = 65'536;

std::string name_in(const JsonNode& node, std::size_t most_bytes = max_name_bytes);
int rank_in(const JsonNode& node);
/// From 1.
std::size_t count_in(const JsonNode& node, std::size_t max);
Seconds time_in(const JsonNode& node);
/// A time other than 0.
Seconds period_in(const JsonNode& node);
HostPort address_in(const JsonNode& node);
Route route_in(const JsonNode& node);
/// Gives the word's place among `words`.
std::size_t choice_in(const JsonNode& node, std::initializer_list<std::string_view> words);

// By name or by number.
std::uint32_t user_in(const JsonNode& node);
std::uint32_t user_group_in(const JsonNode& node);

/// Empty if `parent` lacks the key.
std::vector<JsonNode> list_at(const JsonNode& parent, std::string_view key, std::size_t max);

}  // namespace troupe::gateway
