// Reads JSON files that people write, such as the configuration of Troupe's message broker. Every error names
// the file, the location in it and the cause.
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

/// Returns `text` as a JSON string: in quotes, with escapes.
std::string json_string(std::string_view text);

/// A value in a parsed JSON document, together with its location. It shares ownership of the document, so
/// nodes can be copied and kept. An accessor throws an invalid_argument error if the value has the wrong type
/// or is out of range.
class JsonNode {
 public:
  /// Reads a file of at most `max_bytes`, and returns its root. Comments are allowed. `kind` names the sort
  /// of file in errors, for example "rank table".
  static JsonNode read(std::string_view kind, const std::string& path, std::size_t max_bytes,
                       DuplicateKeys duplicate_keys = DuplicateKeys::last_wins);
  /// Like `read`, for text in memory. `source` names the text in errors.
  static JsonNode parse(std::string source, std::string_view text, std::size_t max_bytes,
                        DuplicateKeys duplicate_keys = DuplicateKeys::last_wins);

  /// Returns the object's member, or nothing if the key is missing or its value is null.
  [[nodiscard]] std::optional<JsonNode> find(std::string_view key) const;
  /// Like `find`, but throws if the key is missing or its value is null.
  [[nodiscard]] JsonNode at(std::string_view key) const;
  /// Returns the elements of an array.
  [[nodiscard]] std::vector<JsonNode> items() const;
  /// Returns the members of an object, except those that are null.
  [[nodiscard]] std::vector<std::pair<std::string, JsonNode>> fields() const;
  /// Returns the elements of an array, and throws if there are more than `max`.
  [[nodiscard]] std::vector<JsonNode> items(std::size_t max) const;
  [[nodiscard]] bool is_null() const;
  /// Throws if the object has a key that is not in `keys`. The error suggests the closest valid key.
  void allow_only(std::initializer_list<std::string_view> keys) const;

  // A number may be written as a string, and a string as a number. Blanks around a string are dropped.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] int integer(int min, int max) const;
  /// Reads a number with a unit, such as "64M" or "30us", in bytes, bytes a second or seconds.
  [[nodiscard]] double quantity(Unit unit) const;
  [[nodiscard]] bool boolean() const;
  /// Unless `holds` is true, throws "it is VALUE, but must be `kind`". `kind` is a phrase such as "a time
  /// above 0".
  void require(bool holds, std::string_view kind) const;

  /// Returns `what`, prefixed with the file and this value's location.
  [[nodiscard]] std::string with_location(std::string_view what) const;
  /// Throws an invalid_argument error that gives the file, this value's location and `why`.
  [[noreturn]] void refuse(std::string_view why) const { throw_refusal(with_location(why)); }
  /// The value's location, such as "queues[1].depth". Empty for the root.
  [[nodiscard]] const std::string& location() const { return location_; }

 private:
  struct Document;

  JsonNode(std::shared_ptr<const Document> document, const nlohmann::json& value, std::string location)
      : document_(std::move(document)), value_(&value), location_(std::move(location)) {}

  [[noreturn]] static void throw_refusal(const std::string& message);

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string location_;
};

}  // namespace troupe
