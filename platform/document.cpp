#include "platform/document.hpp"

#include <fmt/core.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "platform/system.hpp"

namespace troupe {
namespace {

using Json = nlohmann::json;

constexpr std::size_t most_bytes = 256U << 20;

// What a message may quote of a value.
std::string excerpt(const Json& value) {
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  constexpr std::size_t most_letters = 60;
  const std::string whole = value.dump(-1, ' ', true);
  return whole.size() <= most_letters ? whole : whole.substr(0, most_letters) + "...";
}

}  // namespace

struct Node::Document {
  std::string source;
  Json root;
};

void Node::throw_refusal(const std::string& message) { throw Error(ErrorCode::invalid_argument, message); }

Node Node::read(std::string_view kind, const std::string& path) {
  std::string source = fmt::format("{} {}", kind, path);
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 1U << 16> piece{}; file.read(piece.data(), piece.size()), file.gcount() > 0;) {
    text.append(piece.data(), file.gcount());
    if (text.size() > most_bytes) throw_refusal(source + ": it is larger than 256 MiB");
  }
  if (const int cause = errno; !file.eof()) throw_refusal(system_failure("read the " + source, cause).what());
  return parse(std::move(source), text);
}

Node Node::parse(std::string source, std::string_view text) {
  auto document = std::make_shared<Document>(Document{std::move(source), {}});
  try {
    document->root = Json::parse(text, nullptr, true, true);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    constexpr std::size_t most_letters = 300;
    throw_refusal(fmt::format("{}: not JSON in UTF-8: {}", document->source,
                              what.substr(what.find("] ") + 2, most_letters)));
  }
  return {document, document->root, ""};
}

std::string Node::remark(std::string_view what) const {
  return fmt::format("{}{}{}: {}", document_->source, place_.empty() ? "" : ", at ", place_, what);
}

void Node::require(bool holds, std::string_view kind) const {
  if (!holds) refuse(fmt::format("it is {}, but must be {}", excerpt(*value_), kind));
}

std::optional<Node> Node::find(std::string_view key) const {
  require(value_->is_object(), "an object");
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return Node(document_, *found, fmt::format("{}{}{}", place_, place_.empty() ? "" : ".", key));
}

Node Node::at(std::string_view key) const {
  std::optional<Node> found = find(key);
  if (!found) refuse(fmt::format("the key \"{}\" is missing", key));
  return *std::move(found);
}

std::vector<Node> Node::items() const {
  require(value_->is_array(), "a list");
  std::vector<Node> items;
  for (const Json& item : *value_)
    items.push_back({document_, item, fmt::format("{}[{}]", place_, items.size())});
  return items;
}

std::vector<std::pair<std::string, Node>> Node::fields() const {
  require(value_->is_object(), "an object");
  std::vector<std::pair<std::string, Node>> fields;
  for (const auto& field : value_->items()) {
    if (auto node = find(field.key())) fields.emplace_back(field.key(), *std::move(node));
  }
  return fields;
}

std::string Node::text() const {
  require(value_->is_string() || value_->is_number(), "a string or a number");
  if (!value_->is_string()) return value_->dump();
  const auto& text = value_->get_ref<const std::string&>();
  const std::size_t first = std::min(text.find_first_not_of(" \t"), text.size());
  return text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

int Node::integer(int least, int most) const {
  const double value = parse_quantity(text(), Unit::none).value_or(least - 1.0);
  require(value >= least && value <= most && value == std::floor(value),
          fmt::format("a whole number from {} to {}", least, most));
  return static_cast<int>(value);
}

double Node::quantity(Unit unit) const {
  const auto value = parse_quantity(text(), unit);
  require(value.has_value(), example_of(unit));
  return *value;
}

}  // namespace troupe
