// The interface between the fuzzer's main program and its targets. Each target feeds inputs to one parser.
#pragma once

#include <string>
#include <string_view>
#include <troupe/error.hpp>
#include <vector>

namespace troupe::fuzz {

struct Target {
  /// Valid inputs to start from. The target must accept each, so that an outdated seed is noticed.
  std::vector<std::string> seeds;
  /// Parses one input. It must return, or throw an Error with the code `refusal`; anything else is a finding.
  void (*read)(std::string_view input);
  /// The code with which this parser rejects bad input.
  ErrorCode refusal;
};

/// Ends the process if a property does not hold, which libFuzzer records as a finding.
void require(bool holds, std::string_view property);

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Each of these returns the target for one parser.
Target messages();
Target stream();
Target packets();
Target handshake();
Target rank_table();
Target gateway_file();
Target state_folder();

}  // namespace troupe::fuzz
