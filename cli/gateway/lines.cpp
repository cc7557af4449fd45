#include "cli/gateway/lines.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "platform/system.hpp"

namespace troupe::cli {
namespace {

constexpr std::size_t block_bytes = 64U << 10;
constexpr int no_limit = -1;

bool is_ready(int stream, short event, int milliseconds) {
  pollfd request{.fd = stream, .events = event, .revents = 0};
  return poll(&request, 1, milliseconds) > 0;
}

// Whoever shares the stream may have made it non-blocking.
template <class Call>
std::size_t transfer(int stream, short event, std::string_view doing, Call call) {
  long result = 0;
  while ((result = call()) == -1 && (errno == EAGAIN || errno == EINTR)) is_ready(stream, event, no_limit);
  return checked(result, doing);
}

}  // namespace

LineReader::LineReader() { checked(fcntl(STDIN_FILENO, F_GETFD), "read standard input"); }

std::optional<std::string_view> LineReader::next(const std::function<void()>& pause) {
  for (std::size_t length = 0;; read_more(pause)) {
    const std::string_view rest = std::string_view(buffer_).substr(start_);
    length = std::min(rest.find('\n', length), rest.size());
    if (length > most_message_bytes) {
      pause();
      throw Error(
          ErrorCode::limit,
          fmt::format("line {} is longer than a message may be ({} MiB); only those before it were sent",
                      lines_ + 1, most_message_bytes >> 20U));
    }
    if (ended_ && rest.empty()) return std::nullopt;
    if (ended_ || length < rest.size()) {
      start_ += std::min(length + 1, rest.size());
      ++lines_;
      return rest.substr(0, length);
    }
  }
}

void LineReader::read_more(const std::function<void()>& pause) {
  if (!is_ready(STDIN_FILENO, POLLIN, 0)) pause();
  std::array<char, block_bytes> block;
  const std::size_t bytes = transfer(STDIN_FILENO, POLLIN, "read standard input",
                                     [&] { return read(STDIN_FILENO, block.data(), block.size()); });
  buffer_.erase(0, std::exchange(start_, 0)).append(block.data(), bytes);
  ended_ = bytes == 0;
}

LineWriter::LineWriter(std::size_t most_held) : most_held_(most_held) {
  checked(fcntl(STDOUT_FILENO, F_GETFD), "write standard output");
}

void LineWriter::add(Message message) {
  text_.append(reinterpret_cast<const char*>(message.data()), message.size()) += '\n';
  held_.push_back(std::move(message));
  if (held_.size() >= most_held_ || text_.size() >= block_bytes) write_out();
}

void LineWriter::write_out() {
  std::size_t acknowledged = 0;
  for (std::size_t written = 0; written < text_.size();) {
    written += transfer(STDOUT_FILENO, POLLOUT, "write standard output",
                        [&] { return write(STDOUT_FILENO, &text_[written], text_.size() - written); });
    for (; !held_.empty() && acknowledged + held_.front().size() < written; held_.pop_front()) {
      acknowledged += held_.front().size() + 1;
      held_.front().ack();
    }
  }
  text_.clear();
}

}  // namespace troupe::cli
