// Assertions about the `troupe::Error` that a call throws.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <string>
#include <troupe/error.hpp>
#include <vector>

namespace troupe::test {

/// Runs `action`, and returns the error that it throws, if any.
inline std::optional<Error> error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

/// Succeeds if `action` throws an error with this code, and with `words` in its text. If `culprits` is given,
/// the error must blame exactly those ranks.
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

/// Succeeds if `action` throws an error with this code, which names `rank` in its text and as its only
/// culprit.
inline testing::AssertionResult blames(const std::function<void()>& action, ErrorCode code, int rank) {
  return fails(action, code, "rank " + std::to_string(rank), std::vector{rank});
}

}  // namespace troupe::test
