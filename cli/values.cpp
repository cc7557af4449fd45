#include "cli/values.hpp"

#include <fmt/format.h>

#include <cmath>
#include <troupe/error.hpp>

#include "platform/text/choice.hpp"
#include "platform/text/quantity.hpp"

namespace troupe::cli {

void usage_error(const std::string& why) { throw Error(ErrorCode::invalid_argument, why); }

std::size_t parse_size(std::string_view option, std::string_view text) {
  const auto bytes = parse_quantity(text, Unit::bytes);
  if (!bytes) refuse_value(option, text, example_of(Unit::bytes));
  return static_cast<std::size_t>(*bytes);
}

double parse_time(std::string_view option, std::string_view text) {
  const auto seconds = parse_quantity(text, Unit::seconds);
  if (!seconds) refuse_value(option, text, example_of(Unit::seconds));
  return *seconds;
}

double parse_above(std::string_view option, std::string_view text, double bound) {
  const double number = parse_number<double>(text).value_or(bound);
  if (!std::isfinite(number) || number <= bound) {
    refuse_value(option, text, fmt::format("a number above {}", bound));
  }
  return number;
}

}  // namespace troupe::cli
