#include "transport/sockets/socket_link.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "transport/sockets/fd_passing.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_pieces = 16;
// The most to write at once to another host. The kernel sends up to 64 KiB as one packet, and lets the
// network card segment it. With its headers, such a packet just exceeds the burst that traffic shapers
// commonly allow, so a shaper segments it in software, at ten times the cost. MSG_EOR stops the kernel from
// merging the smaller writes again.
constexpr std::size_t packet_bytes = 40 * 1448;

bool leaves_host(const Socket& socket) {
  try {
    return !is_same_host(socket);
  } catch (const std::system_error&) {
    return false;  // The socket is already closed, and the first read will report that.
  }
}

Error connection_lost(const asio::error_code& error) {
  if (error == asio::error::eof) return {ErrorCode::peer_lost, "its connection closed"};
  const bool unanswered = error == asio::error::timed_out || error == asio::error::host_unreachable ||
                          error == asio::error::network_unreachable;
  return {unanswered ? ErrorCode::peer_silent : ErrorCode::peer_lost, error.message()};
}

}  // namespace

SocketLink::SocketLink(Socket socket, Geometry geometry, std::string_view transport)
    : StreamLink(geometry),
      transport_(transport),
      socket_(socket.get_executor()),
      linger_timer_(socket_.get_executor()) {
  if (socket.is_open()) take_socket(std::move(socket));
}

SocketLink::~SocketLink() { mark_ended(); }

void SocketLink::take_socket(Socket socket) {
  socket.non_blocking(true);
  socket_ = std::move(socket);
  close_on_fork_.emplace(socket_.native_handle());
  crosses_network_ = leaves_host(socket_);
}

void SocketLink::drop_socket() {
  asio::error_code ignored;
  close_on_fork_.reset();
  socket_.close(ignored);
  ++connections_dropped_;
  write_blocked_ = false;
  write_error_ = {};
}

// Wraps an I/O handler so that it runs only if the link and its current connection still exist. An exception
// from the handler ends the link.
template <class Body>
auto SocketLink::while_connected(Body body) {
  return [weak = weak_from_this(), dropped = connections_dropped_, body](asio::error_code error,
                                                                         auto... results) {
    const auto self = weak.lock();
    if (!self || self->connections_dropped_ != dropped) return;
    try {
      body(error, results...);
    } catch (...) {
      self->end(as_error(std::current_exception()));
    }
  };
}

void SocketLink::start(LinkObserver& observer) {
  observer_ = &observer;
  if (!socket_.is_open()) return;
  asio::error_code closed;
  is_reading_tcp_ = ip_of(socket_.local_endpoint(closed)).has_value();
  is_reading_tcp_ ? start_tcp_read_loop() : start_unix_read_loop();
}

void SocketLink::enable_reconnection(std::function<void(const Error&)> on_cut,
                                     std::function<void()> on_ended) {
  on_cut_ = std::move(on_cut);
  on_ended_ = std::move(on_ended);
  retains_notices_ = true;
}

// An ordinary end of stream means that the peer closed the socket or died, so reconnecting would be
// pointless.
void SocketLink::lose_connection(asio::error_code error) {
  if (error == asio::error::eof && write_error_) error = write_error_;
  if (!on_cut_ || error == asio::error::eof || peer_announced_end()) throw connection_lost(error);
  cut(connection_lost(error));
}

void SocketLink::cut(const Error& cause) {
  asio::error_code ignored;
  socket_.set_option(Socket::linger(true, 0),
                     ignored);  // Sends a reset; an ordinary close would end the link.
  drop_socket();
  on_cut_(cause);
}

void SocketLink::resume(Socket socket, StreamPosition received_by_peer) {
  rewind(received_by_peer);
  take_socket(std::move(socket));
  is_reading_tcp_ = observer_ != nullptr;
  if (is_reading_tcp_) start_tcp_read_loop();
  write();
}

void SocketLink::notify_with_descriptor(const Notice& notice, std::shared_ptr<const FileDescriptor> file) {
  notify(notice);
  outgoing_.back().file = std::move(file);
}

FileDescriptor SocketLink::take_descriptor() {
  if (descriptors_.empty()) throw Error(ErrorCode::protocol, "a window came without its memory");
  FileDescriptor file = std::move(descriptors_.front());
  descriptors_.pop_front();
  if (!file) throw system_failure("receive a peer's window", EMFILE);
  return file;
}

std::size_t SocketLink::send_some(asio::error_code& error) {
  const auto buffer_of = [](const Outgoing& next) {
    return asio::buffer(next.whole().data(), next.whole().size());
  };
  if (const Outgoing& first = outgoing_.front(); first.file && written_ == 0) {
    return send_with_descriptors(socket_.native_handle(), buffer_of(first), std::array{first.file->get()},
                                 error);
  }
  std::array<asio::const_buffer, max_pieces> pieces;
  std::size_t count = 0;
  for (std::size_t room = crosses_network_ ? packet_bytes : SIZE_MAX;
       room > 0 && count < std::min(outgoing_.size(), pieces.size()); ++count) {
    if (count > 0 && outgoing_[count].file) break;
    pieces[count] = asio::buffer(buffer_of(outgoing_[count]) + (count == 0 ? written_ : 0), room);
    room -= pieces[count].size();
  }
  const int flags = crosses_network_ ? MSG_EOR : 0;
  return count == 1 ? socket_.send(pieces[0], flags, error)
                    : socket_.send(std::span(pieces.data(), count), flags, error);
}

void SocketLink::write() {
  while (!outgoing_.empty() && !write_blocked_ && socket_.is_open()) {
    asio::error_code error;
    on_written(send_some(error));
    if (error == asio::error::would_block) {
      write_blocked_ = true;
      socket_.async_wait(Socket::wait_write, while_connected([this](asio::error_code) {
                           write_blocked_ = false;
                           write();
                         }));
    } else if (error) {
      // Leave it to the reader to end the link, so that what the peer sent last is still delivered.
      if (!write_error_) write_error_ = error;
      outgoing_.clear();
      written_ = 0;
      drain_and_end();
    }
  }
}

void SocketLink::start_tcp_read_loop() {
  socket_.async_wait(Socket::wait_read,
                     while_connected([this, dropped = connections_dropped_](asio::error_code) {
                       read_available();
                       if (connections_dropped_ == dropped) start_tcp_read_loop();
                     }));
}

void SocketLink::poll() {
  if (!is_reading_tcp_ || !socket_.is_open()) return;
  try {
    read_available();
  } catch (...) {
    end(as_error(std::current_exception()));
  }
}

void SocketLink::read_available() {
  // Limit the reads, so that a fast peer cannot starve the loop's other links.
  constexpr int max_reads = 8;
  const std::uint64_t dropped = connections_dropped_;
  for (int reads = 0; reads < max_reads && connections_dropped_ == dropped; ++reads) {
    const auto direct =
        in_body() ? asio::buffer(read_target().data(), read_target().size()) : asio::mutable_buffer();
    asio::error_code error;
    // Receiving into one buffer is faster than into two, so use two only in the middle of a body.
    const std::size_t bytes = in_body()
                                  ? socket_.receive(std::array{direct, asio::buffer(read_ahead_)}, 0, error)
                                  : socket_.receive(asio::buffer(read_ahead_), 0, error);
    if (error == asio::error::would_block) return;
    if (error) return lose_connection(error);
    const std::size_t in_place = std::min(bytes, direct.size());
    if (in_place > 0) on_received(in_place);
    consume(std::span(read_ahead_).first(bytes - in_place));
    if (bytes < direct.size() + read_ahead_.size()) return;
  }
}

void SocketLink::start_unix_read_loop() {
  socket_.async_wait(Socket::wait_read, while_connected([this](asio::error_code) {
                       while (true) {
                         std::optional<ReceivedData> received;
                         try {
                           received =
                               receive_with_descriptors(socket_.native_handle(), asio::buffer(read_ahead_));
                         } catch (const std::system_error& error) {
                           throw connection_lost(error.code());
                         }
                         if (!received) break;
                         if (received->truncated) descriptors_.emplace_back();
                         std::ranges::move(received->descriptors, std::back_inserter(descriptors_));
                         consume(std::span(read_ahead_).first(received->bytes));
                         if (descriptors_.size() > 1)
                           throw Error(ErrorCode::protocol, "descriptors came with no window");
                       }
                       start_unix_read_loop();
                     }));
}

void SocketLink::drain_and_end() {
  asio::error_code already_closed;
  socket_.shutdown(Socket::shutdown_receive, already_closed);
}

void SocketLink::close(Seconds linger) {
  linger_until_ = deadline_after(linger);
  if (on_cut_) announce_end();
  write();
  linger_timer_.expires_after(std::chrono::seconds(0));
  await_delivery();
}

// Whether the peer's host has acknowledged all output. `close` waits for this, because closing a TCP socket
// that has unread input resets it, which discards whatever the kernel has not delivered yet.
bool SocketLink::delivered() {
  if (!socket_.is_open() || write_error_ || !outgoing_.empty()) return false;
  int unacknowledged = 0;
  asio::error_code closed;
  if (ip_of(socket_.local_endpoint(closed))) ioctl(socket_.native_handle(), SIOCOUTQ, &unacknowledged);
  return unacknowledged == 0;
}

void SocketLink::await_delivery() {
  linger_timer_.async_wait([this, weak = weak_from_this()](asio::error_code) {
    const auto self = weak.lock();
    if (!self || ended_) return;
    if (delivered() || linger_timer_.expiry() >= linger_until_)
      return end({ErrorCode::closed, "the link is closed"});
    linger_timer_.expires_after(std::chrono::milliseconds(1));
    await_delivery();
  });
}

void SocketLink::mark_ended() {
  if (!std::exchange(ended_, true) && on_ended_) on_ended_();
}

void SocketLink::end(const Error& cause) {
  mark_ended();
  drop_socket();
  outgoing_.clear();
  if (observer_ != nullptr) observer_->on_end(cause);
}

}  // namespace troupe
