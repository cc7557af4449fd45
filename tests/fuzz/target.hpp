// What a fuzz target is.
#pragma once

#include <string>
#include <string_view>
#include <troupe/error.hpp>
#include <vector>

namespace troupe::fuzz {

struct Target {
  /// Each must be accepted, so that none goes stale unnoticed.
  std::vector<std::string> seeds;
  /// Returns if the input is accepted, and throws an Error with the code `refusal` if not.
  void (*read)(std::string_view input);
  ErrorCode refusal;
};

/// Ends the process, which libFuzzer records as a finding.
void require(bool holds, std::string_view property);

Target messages();
Target stream();
Target handshake();
Target rank_table();
Target gateway_file();
Target state_folder();

}  // namespace troupe::fuzz
