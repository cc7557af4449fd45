#include "cli/queue/writer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "cli/queue/io.hpp"
#include "cli/queue/json_lines.hpp"

namespace troupe::cli {

MessageWriter::MessageWriter(Format format, std::size_t max_held) : format_(format), max_held_(max_held) {
  checked(fcntl(STDOUT_FILENO, F_GETFD), "write standard output");
}

void MessageWriter::add(Message message) {
  if (format_ == Format::json) {
    text_ += to_json_line(message);
  } else {
    text_ += as_text(message);
  }
  if (format_ != Format::binary) text_ += '\n';
  held_.push_back({std::move(message), text_.size()});
  if (held_.size() >= max_held_ || text_.size() >= stream_block_bytes) flush();
}

void MessageWriter::flush() {
  for (std::size_t written = 0; !held_.empty(); held_.pop_front()) {
    while (written < held_.front().end) {
      written += transfer(STDOUT_FILENO, POLLOUT, "write standard output",
                          [&] { return write(STDOUT_FILENO, &text_[written], text_.size() - written); });
    }
    held_.front().message.ack();
  }
  text_.clear();
}

}  // namespace troupe::cli
