#include "platform/text/json_check.hpp"

#include <fmt/core.h>

#include <iterator>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

namespace troupe {
namespace {

using Json = nlohmann::json;

// A parsed value takes up to 150 bytes of memory, though its text may be only 3 bytes long. A limit on the
// file's size is therefore not enough to bound the memory.
constexpr std::size_t max_json_values = 1'000'000;
constexpr std::size_t max_json_depth = 100;
// The parser buffers everything since the start of the last string or number. On a syntax error it copies
// that buffer several times, expanding each line end to eight bytes, so the buffer needs a limit too.
constexpr std::size_t max_buffered_bytes = 2U << 20;

// A SAX handler that stops the parser at the first problem. The library's callback parser is not used,
// because it takes quadratic time on arrays.
class JsonChecker final : public nlohmann::json_sax<Json> {
 public:
  explicit JsonChecker(DuplicateKeys duplicate_keys) : duplicate_keys_(duplicate_keys) {}

  bool null() override { return count_value(); }
  bool boolean(bool) override { return count_value(); }
  bool number_integer(number_integer_t) override { return string_or_number(); }
  bool number_unsigned(number_unsigned_t) override { return string_or_number(); }
  bool number_float(number_float_t, const string_t&) override { return string_or_number(); }
  bool string(string_t&) override { return string_or_number(); }
  bool binary(binary_t&) override { return count_value(); }
  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& key) override {
    buffered_bytes_ = 0;
    if (duplicate_keys_ == DuplicateKeys::last_wins) return true;
    levels_.back().key = key.substr(0, max_quoted);
    if (levels_.back().keys.insert(key).second) return true;
    return stop(fmt::format("the key \"{}\" appears twice", levels_.back().key), location());
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    const std::string_view what = error.what();
    return stop(fmt::format("not JSON in UTF-8: {}", what.substr(what.find("] ") + 2, max_quoted)));
  }

  /// Counts one byte of input. Returns false once the parser should stop reading.
  bool count_byte() {
    return ++buffered_bytes_ <= max_buffered_bytes ||
           stop(fmt::format("it has a string, or a stretch without strings and numbers, of more than {} MiB",
                            max_buffered_bytes >> 20U));
  }

  [[nodiscard]] const std::optional<JsonProblem>& problem() const { return problem_; }

 private:
  static constexpr std::size_t max_quoted = 300;

  struct Level {
    std::set<std::string> keys;
    std::string key;
    std::size_t values = 0;
  };

  bool stop(std::string cause, std::string location = "") {
    if (!problem_) problem_ = {std::move(location), std::move(cause)};
    return false;
  }

  bool count_value() {
    if (!levels_.empty()) ++levels_.back().values;
    return ++values_ <= max_json_values || stop(fmt::format("it has more than {} values", max_json_values));
  }

  bool string_or_number() {
    buffered_bytes_ = 0;
    return count_value();
  }

  bool enter() {
    levels_.emplace_back();
    return levels_.size() <= max_json_depth ||
           stop(fmt::format("it is nested more than {} deep", max_json_depth));
  }

  bool leave() {
    levels_.pop_back();
    return count_value();
  }

  [[nodiscard]] std::string location() const {
    std::string location;
    for (auto level = levels_.begin(); level + 1 != levels_.end(); ++level) {
      location += level->keys.empty() ? fmt::format("[{}]", level->values)
                                      : fmt::format("{}{}", location.empty() ? "" : ".", level->key);
    }
    return location;
  }

  DuplicateKeys duplicate_keys_;
  std::vector<Level> levels_;
  std::size_t values_ = 0;
  std::size_t buffered_bytes_ = 0;
  std::optional<JsonProblem> problem_;
};

// Feeds the text to the parser while reporting each byte to the checker, and jumps to the end when the
// checker says to stop.
struct CountingIterator {
  // NOLINTBEGIN(readability-identifier-naming): the standard's names
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;
  // NOLINTEND(readability-identifier-naming)

  char operator*() const { return rest.front(); }
  bool operator==(const CountingIterator& other) const { return rest.size() == other.rest.size(); }
  CountingIterator& operator++() {
    rest.remove_prefix(checker->count_byte() ? 1 : rest.size());
    return *this;
  }

  std::string_view rest;
  JsonChecker* checker;
};

}  // namespace

std::optional<JsonProblem> check_json(std::string_view text, DuplicateKeys duplicate_keys) {
  JsonChecker checker(duplicate_keys);
  Json::sax_parse(CountingIterator{text, &checker}, CountingIterator{{}, &checker}, &checker,
                  Json::input_format_t::json, true, true);
  return checker.problem();
}

}  // namespace troupe
