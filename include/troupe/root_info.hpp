#pragma once

#include <string>
#include <string_view>
#include <troupe/detail/export.hpp>
#include <troupe/options.hpp>
#include <utility>

namespace troupe {

/// An invitation to one job. One process makes it and hands its text to every rank, by any means.
/// The text holds a random key, so whoever reads it can join unless TROUPE_SECRET is set too.
class TROUPE_API RootInfo {
 public:
  /// Starts to wait for the ranks in the background, until all have joined or the timeout passes.
  /// `host` is the name or address by which they reach this machine; unset, all of its addresses are offered.
  static RootInfo create(std::string_view host = {}, const JoinOptions& options = {});

  /// Reads what `text()` gave.
  static RootInfo from_text(std::string_view text);

  /// One line of printable ASCII.
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  explicit RootInfo(std::string text) : text_(std::move(text)) {}

  std::string text_;
};

}  // namespace troupe
