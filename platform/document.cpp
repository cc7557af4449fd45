#include "platform/document.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "platform/spelling.hpp"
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

// Stops at a key that its object already has. The parser's own callback would take quadratic time on a list.
class RepeatFinder final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return value(); }
  bool boolean(bool) override { return value(); }
  bool number_integer(number_integer_t) override { return value(); }
  bool number_unsigned(number_unsigned_t) override { return value(); }
  bool number_float(number_float_t, const string_t&) override { return value(); }
  bool string(string_t&) override { return value(); }
  bool binary(binary_t&) override { return value(); }
  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool parse_error(std::size_t, const std::string&, const Json::exception&) override { return false; }

  bool key(string_t& key) override {
    levels_.back().key = key;
    return levels_.back().keys.insert(key).second;
  }

  [[nodiscard]] const std::string& repeated() const { return levels_.back().key; }

  [[nodiscard]] std::string place() const {
    std::string place;
    for (auto level = levels_.begin(); level + 1 != levels_.end(); ++level) {
      place += level->keys.empty() ? fmt::format("[{}]", level->values)
                                   : fmt::format("{}{}", place.empty() ? "" : ".", level->key);
    }
    return place;
  }

 private:
  struct Level {
    std::set<std::string> keys;
    std::string key;
    std::size_t values = 0;
  };

  bool value() {
    if (!levels_.empty()) ++levels_.back().values;
    return true;
  }

  bool enter() {
    levels_.emplace_back();
    return true;
  }

  bool leave() {
    levels_.pop_back();
    return value();
  }

  std::vector<Level> levels_;
};

}  // namespace

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

struct Node::Document {
  std::string source;
  Json root;
};

void Node::throw_refusal(const std::string& message) { throw Error(ErrorCode::invalid_argument, message); }

Node Node::read(std::string_view kind, const std::string& path, Repeats repeats) {
  std::string source = fmt::format("{} {}", kind, path);
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 1U << 16> piece{}; file.read(piece.data(), piece.size()), file.gcount() > 0;) {
    text.append(piece.data(), file.gcount());
    if (text.size() > most_bytes) throw_refusal(source + ": it is larger than 256 MiB");
  }
  if (const int cause = errno; !file.eof()) throw_refusal(system_failure("read the " + source, cause).what());
  return parse(std::move(source), text, repeats);
}

Node Node::parse(std::string source, std::string_view text, Repeats repeats) {
  auto document = std::make_shared<Document>(Document{std::move(source), {}});
  try {
    document->root = Json::parse(text, nullptr, true, true);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    constexpr std::size_t most_letters = 300;
    throw_refusal(fmt::format("{}: not JSON in UTF-8: {}", document->source,
                              what.substr(what.find("] ") + 2, most_letters)));
  }
  if (RepeatFinder finder; repeats == Repeats::refused &&
                           !Json::sax_parse(text, &finder, Json::input_format_t::json, true, true)) {
    Node(document, document->root, finder.place())
        .refuse(fmt::format("the key {} appears twice", excerpt(finder.repeated())));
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

std::vector<Node> Node::items(std::size_t most) const {
  if (value_->is_array() && value_->size() > most)
    refuse(fmt::format("it has {} entries, but the limit is {}", value_->size(), most));
  return items();
}

bool Node::is_null() const { return value_->is_null(); }

void Node::allow_only(std::initializer_list<std::string_view> keys) const {
  require(value_->is_object(), "an object");
  for (const auto& field : value_->get_ref<const Json::object_t&>()) {
    if (std::ranges::find(keys, field.first) != keys.end()) continue;
    const std::string_view guess = nearest(field.first, std::span(keys));
    refuse(fmt::format("the key {} is unknown; {}", excerpt(field.first),
                       guess.empty() ? fmt::format("the keys here are {}", fmt::join(keys, ", "))
                                     : fmt::format("did you mean \"{}\"?", guess)));
  }
}

bool Node::boolean() const {
  require(value_->is_boolean(), "true or false");
  return value_->get<bool>();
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
  if (value < least || value > most || value != std::floor(value))
    require(false, fmt::format("a whole number from {} to {}", least, most));
  return static_cast<int>(value);
}

double Node::quantity(Unit unit) const {
  const auto value = parse_quantity(text(), unit);
  require(value.has_value(), example_of(unit));
  return *value;
}

}  // namespace troupe
