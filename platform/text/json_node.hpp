// Reads the JSON files that people write. Every refusal names the file, the place in it and the cause.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "platform/text/json_check.hpp"
#include "platform/text/quantity.hpp"

namespace troupe {

/// In quotes, with JSON's escapes.
std::string json_string(std::string_view text);

/// A value in a document, which it keeps alive.
class JsonNode {
 public:
  /// `kind` is what the file should be, such as "rank table". Comments are allowed.
  static JsonNode read(std::string_view kind, const std::string& path, std::size_t max_bytes,
                       DuplicateKeys repeats = DuplicateKeys::last_wins);
  static JsonNode parse(std::string source, std::string_view text, std::size_t max_bytes,
                        DuplicateKeys repeats = DuplicateKeys::last_wins);

  /// Empty if the key is missing or null.
  [[nodiscard]] std::optional<JsonNode> find(std::string_view key) const;
  [[nodiscard]] JsonNode at(std::string_view key) const;
  [[nodiscard]] std::vector<JsonNode> items() const;
  [[nodiscard]] std::vector<std::pair<std::string, JsonNode>> fields() const;
  /// Refuses a list of more than `max`.
  [[nodiscard]] std::vector<JsonNode> items(std::size_t max) const;
  [[nodiscard]] bool is_null() const;
  /// Refuses an object with any other key, and suggests the nearest.
  void allow_only(std::initializer_list<std::string_view> keys) const;

  // A number may be written as a string, and a string as a number.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] int integer(int min, int max) const;
  [[nodiscard]] double quantity(Unit unit) const;
  [[nodiscard]] bool boolean() const;
  /// Unless `holds`, refuses the value for not being `kind`.
  void require(bool holds, std::string_view kind) const;

  /// `what`, after the file and the place.
  [[nodiscard]] std::string remark(std::string_view what) const;
  [[noreturn]] void refuse(std::string_view why) const { throw_refusal(remark(why)); }
  [[nodiscard]] const std::string& place() const { return place_; }

 private:
  struct Document;

  JsonNode(std::shared_ptr<const Document> document, const nlohmann::json& value, std::string place)
      : document_(std::move(document)), value_(&value), place_(std::move(place)) {}

  [[noreturn]] static void throw_refusal(const std::string& message);

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string place_;
};

}  // namespace troupe
