// Reads the single values of a gateway file.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "platform/document.hpp"
#include "platform/gateway/config.hpp"

namespace troupe::gateway {

inline constexpr int most_peers = 65'536;

std::string name_in(const Node& node, std::size_t most_bytes = most_name_bytes);
int rank_in(const Node& node);
/// From 1.
std::size_t count_in(const Node& node, std::size_t most);
Seconds time_in(const Node& node);
/// A time other than 0.
Seconds period_in(const Node& node);
HostPort address_in(const Node& node);
Route route_in(const Node& node);
/// Gives the word's place among `words`.
std::size_t choice_in(const Node& node, std::initializer_list<std::string_view> words);

// By name or by number.
std::uint32_t user_in(const Node& node);
std::uint32_t user_group_in(const Node& node);

/// Empty if `parent` lacks the key.
std::vector<Node> list_at(const Node& parent, std::string_view key, std::size_t most);

}  // namespace troupe::gateway
