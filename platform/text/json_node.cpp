#include "platform/text/json_node.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "platform/os/input_file.hpp"
#include "platform/text/printable.hpp"
#include "platform/text/spelling.hpp"

namespace troupe {
namespace {

using Json = nlohmann::json;

// Returns a short form of `value` for an error message.
std::string excerpt(const Json& value) {
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  constexpr std::size_t max_chars = 60;
  const std::string whole = value.dump(-1, ' ', true);
  return whole.size() <= max_chars ? whole : whole.substr(0, max_chars) + "...";
}

}  // namespace

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

struct JsonNode::Document {
  std::string source;
  Json root;
};

void JsonNode::throw_refusal(const std::string& message) {
  throw Error(ErrorCode::invalid_argument, message);
}

JsonNode JsonNode::read(std::string_view kind, const std::string& path, std::size_t max_bytes,
                        DuplicateKeys duplicate_keys) {
  InputFile file(kind, path);
  return parse(file.name(), file.read(max_bytes), max_bytes, duplicate_keys);
}

JsonNode JsonNode::parse(std::string source, std::string_view text, std::size_t max_bytes,
                         DuplicateKeys duplicate_keys) {
  const auto document = std::make_shared<Document>(Document{std::move(source), {}});
  JsonNode root(document, document->root, "");
  if (text.size() > max_bytes)
    root.refuse("it is larger than " + format_quantity(static_cast<double>(max_bytes), Unit::bytes));
  if (const auto problem = check_json(text, duplicate_keys))
    JsonNode(document, document->root, problem->location).refuse(problem->cause);
  document->root = Json::parse(text, nullptr, true, true);
  return root;
}

std::string JsonNode::with_location(std::string_view what) const {
  return printable(
      fmt::format("{}{}{}: {}", document_->source, location_.empty() ? "" : ", at ", location_, what));
}

void JsonNode::require(bool holds, std::string_view kind) const {
  if (!holds) refuse(fmt::format("it is {}, but must be {}", excerpt(*value_), kind));
}

std::optional<JsonNode> JsonNode::find(std::string_view key) const {
  require(value_->is_object(), "an object");
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return JsonNode(document_, *found, fmt::format("{}{}{}", location_, location_.empty() ? "" : ".", key));
}

JsonNode JsonNode::at(std::string_view key) const {
  std::optional<JsonNode> found = find(key);
  if (!found) refuse(fmt::format("the key \"{}\" is missing", key));
  return *std::move(found);
}

std::vector<JsonNode> JsonNode::items() const {
  require(value_->is_array(), "a list");
  std::vector<JsonNode> items;
  items.reserve(value_->size());
  for (const Json& item : *value_)
    items.push_back({document_, item, fmt::format("{}[{}]", location_, items.size())});
  return items;
}

std::vector<std::pair<std::string, JsonNode>> JsonNode::fields() const {
  require(value_->is_object(), "an object");
  std::vector<std::pair<std::string, JsonNode>> fields;
  for (const auto& field : value_->items()) {
    if (auto node = find(field.key())) fields.emplace_back(field.key(), *std::move(node));
  }
  return fields;
}

std::vector<JsonNode> JsonNode::items(std::size_t max) const {
  if (value_->is_array() && value_->size() > max)
    refuse(fmt::format("it has {} entries, but the limit is {}", value_->size(), max));
  return items();
}

bool JsonNode::is_null() const { return value_->is_null(); }

void JsonNode::allow_only(std::initializer_list<std::string_view> keys) const {
  require(value_->is_object(), "an object");
  for (const auto& field : value_->get_ref<const Json::object_t&>()) {
    if (std::ranges::find(keys, field.first) != keys.end()) continue;
    const std::string_view guess = closest_spelling(field.first, std::span(keys));
    refuse(fmt::format("the key {} is unknown; {}", excerpt(field.first),
                       guess.empty() ? fmt::format("the keys here are {}", fmt::join(keys, ", "))
                                     : fmt::format("did you mean \"{}\"?", guess)));
  }
}

bool JsonNode::boolean() const {
  require(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::string JsonNode::text() const {
  require(value_->is_string() || value_->is_number(), "a string or a number");
  if (!value_->is_string()) return value_->dump();
  const auto& text = value_->get_ref<const std::string&>();
  const std::size_t first = std::min(text.find_first_not_of(" \t"), text.size());
  return text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

int JsonNode::integer(int min, int max) const {
  const double value = parse_quantity(text(), Unit::none).value_or(min - 1.0);
  if (value < min || value > max || value != std::floor(value))
    require(false, fmt::format("a whole number from {} to {}", min, max));
  return static_cast<int>(value);
}

double JsonNode::quantity(Unit unit) const {
  const auto value = parse_quantity(text(), unit);
  require(value.has_value(), example_of(unit));
  return *value;
}

}  // namespace troupe
