// The output side of `troupe queue get`.
#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <troupe/message.hpp>

#include "cli/queue/format.hpp"

namespace troupe::cli {

/// Prints messages on standard output. It collects them into large writes, and acknowledges each message only
/// after its last byte has been written, so that a failed write loses none.
///
/// Construct it before opening any other descriptor. It checks that standard output is open, and a new
/// descriptor would take the number of a closed one.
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
