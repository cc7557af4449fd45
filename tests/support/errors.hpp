// Checks on what a call throws.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <string>
#include <troupe/error.hpp>
#include <vector>

namespace troupe::test {

inline std::optional<Error> error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

/// Holds if `action` throws `code`, with `words` in its text and, where they are given, just those culprits.
inline testing::AssertionResult fails(const std::function<void()>& action, ErrorCode code,
                                      const std::string& words = "",
                                      const std::optional<std::vector<int>>& culprits = std::nullopt) {
  const std::optional<Error> error = error_of(action);
  if (!error) return testing::AssertionFailure() << "nothing was thrown";
  const std::string text = error->what();
  if (error->code() == code && text.find(words) != std::string::npos &&
      (!culprits || *culprits == error->culprits())) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "code " << static_cast<int>(error->code()) << ", culprits "
                                     << testing::PrintToString(error->culprits()) << ": " << text;
}

/// Holds if `action` throws `code`, and names `rank` alone in its text and as its culprit.
inline testing::AssertionResult blames(const std::function<void()>& action, ErrorCode code, int rank) {
  return fails(action, code, "rank " + std::to_string(rank), std::vector{rank});
}

}  // namespace troupe::test
