// Starting a parallel job without a launcher such as mpirun, which would otherwise tell the job's processes
// (its ranks) where to find each other.
#pragma once

#include <string>
#include <string_view>
#include <troupe/detail/export.hpp>
#include <troupe/options.hpp>
#include <utility>

namespace troupe {

/// The address and the key at which the ranks of one job meet, like NCCL's unique id. One process calls
/// `create`, and passes `text()` to every rank by any means. Each rank then calls
/// `Communicator::from_root_info`.
///
/// Anyone who reads the text can join the job, unless the ranks also require a secret, through the
/// environment variable TROUPE_SECRET.
class TROUPE_API RootInfo {
 public:
  /// Starts a background thread in this process, which listens until all ranks have joined or the timeout
  /// passes. `host` is the name or address by which the ranks reach this machine. If `host` is empty, the
  /// text lists all of the machine's addresses.
  static RootInfo create(std::string_view host = {}, const JoinOptions& options = {});

  /// Parses the result of `text()`, and throws if it is malformed.
  static RootInfo from_text(std::string_view text);

  /// One line of printable ASCII.
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  explicit RootInfo(std::string text) : text_(std::move(text)) {}

  std::string text_;
};

}  // namespace troupe
