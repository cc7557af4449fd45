// Prints messages on standard output.
#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <troupe/message.hpp>

#include "cli/queue/format.hpp"

namespace troupe::cli {

/// Gathers messages into large writes, and acknowledges each once its last byte is out. Make it before
/// opening anything else, which could take the number of a closed standard output.
class MessageWriter {
 public:
  MessageWriter(Format format, std::size_t max_held);

  void add(Message message);
  void flush();

 private:
  struct Held {
    Message message;
    /// Where its record ends in `text_`.
    std::size_t end;
  };

  Format format_;
  std::size_t max_held_;
  std::deque<Held> held_;
  std::string text_;
};

}  // namespace troupe::cli
