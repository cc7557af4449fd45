// Messages as lines of standard input and output. Make these before opening anything else, which could take
// the number of a closed stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <troupe/message.hpp>

namespace troupe::cli {

class LineReader {
 public:
  LineReader();

  /// Without its newline, and valid until the next call. Empty at the end of the input. Throws as soon as a
  /// line outgrows a message. Calls `pause` before it throws that, and before it waits for input.
  std::optional<std::string_view> next(const std::function<void()>& pause);

 private:
  void read_more(const std::function<void()>& pause);

  std::string buffer_;
  std::size_t start_ = 0;
  std::uint64_t lines_ = 0;
  bool ended_ = false;
};

/// Gathers messages into large writes, and acknowledges each once its line is out.
class LineWriter {
 public:
  explicit LineWriter(std::size_t most_held);

  void add(Message message);
  void write_out();

 private:
  std::size_t most_held_;
  std::deque<Message> held_;
  std::string text_;
};

}  // namespace troupe::cli
