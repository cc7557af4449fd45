// The output side of `troupe queue get`, which prints the messages in a queue of the message broker.
#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <troupe/message.hpp>

#include "cli/queue/format.hpp"

namespace troupe::cli {

/// Prints messages on standard output. It collects them into large writes, and acknowledges each message only
/// after its last byte has been written, so the broker delivers a message again if the write fails.
///
/// Construct it before opening any other descriptor. The constructor checks that standard output is open. If
/// it were closed, a new descriptor would take its number, and the check would pass wrongly.
class MessageWriter {
 public:
  /// The writer flushes by itself when it holds `max_held` messages, or a pipe's worth of text.
  MessageWriter(Format format, std::size_t max_held);

  void add(Message message);
  /// Writes and acknowledges all the messages that it holds. The destructor does not do this.
  void flush();

 private:
  struct Held {
    Message message;
    /// The offset in `text_` just past this message's text.
    std::size_t end;
  };

  Format format_;
  std::size_t max_held_;
  std::deque<Held> held_;
  std::string text_;
};

}  // namespace troupe::cli
