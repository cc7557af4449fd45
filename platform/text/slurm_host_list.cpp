#include "platform/text/slurm_host_list.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <troupe/error.hpp>

#include "platform/text/quantity.hpp"

namespace troupe {
namespace {

class HostListReader {
 public:
  HostListReader(std::string_view source, std::string_view list) : source_(source), list_(list) {}

  std::vector<std::string> read() {
    for (std::string_view rest = list_; !rest.empty();) {
      std::size_t end = 0;
      while ((end = rest.find_first_of("[,", end)) != std::string_view::npos && rest[end] == '[')
        end = rest.find(']', end);
      expand("", rest.substr(0, end));
      rest = end == std::string_view::npos ? "" : rest.substr(end + 1);
    }
    if (names_.empty()) refuse();
    return std::move(names_);
  }

 private:
  static constexpr std::size_t max_names = 1U << 20;
  static constexpr std::size_t max_name_length = 253;

  [[noreturn]] void refuse() const {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{} is \"{}\", but must list at most {} hosts, as in node[07-09,12],login",
                            source_, list_, max_names));
  }

  void expand(std::string prefix, std::string_view pattern) {
    const std::size_t open = pattern.find('[');
    prefix += pattern.substr(0, open);
    if (prefix.size() > max_name_length || names_.size() == max_names) refuse();
    if (open == std::string_view::npos) {
      if (!prefix.empty()) names_.push_back(std::move(prefix));
      return;
    }
    const std::size_t close = pattern.find(']', open);
    if (close == std::string_view::npos) refuse();
    for (std::size_t at = open + 1; at <= close;) {
      const std::size_t end = pattern.find_first_of(",]", at);
      expand_range(prefix, pattern.substr(at, end - at), pattern.substr(close + 1));
      at = end + 1;
    }
  }

  // `range` is, for example, "07-09" or "12". Numbers are padded with zeros to the width of the first one.
  void expand_range(const std::string& prefix, std::string_view range, std::string_view suffix) {
    const std::size_t width = std::min(range.find('-'), range.size());
    const auto first = parse_number<unsigned>(range.substr(0, width));
    const auto last = width == range.size() ? first : parse_number<unsigned>(range.substr(width + 1));
    if (!first || !last || *last < *first) refuse();
    for (std::size_t number = *first; number <= *last; ++number)
      expand(fmt::format("{}{:0{}}", prefix, number, width), suffix);
  }

  std::string_view source_;
  std::string_view list_;
  std::vector<std::string> names_;
};

}  // namespace

std::vector<std::string> expand_host_list(std::string_view source, std::string_view list) {
  return HostListReader(source, list).read();
}

}  // namespace troupe
