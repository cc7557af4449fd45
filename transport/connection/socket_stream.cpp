#include "transport/connection/socket_stream.hpp"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <asio/post.hpp>

#include "transport/sockets/fd_passing.hpp"

namespace troupe {

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): `read_ahead_` takes no memory until it is used
SocketStream::SocketStream(Stream stream)
    : PacketStream(ip_of(stream.socket().local_endpoint()) ? Medium::tcp : Medium::unix_socket),
      stream_(std::move(stream)) {
  Socket& socket = stream_.socket();
  socket.non_blocking(true);
  close_on_fork_.emplace(socket.native_handle());
  try {
    leaves_host_ = !is_same_host(socket);
  } catch (const std::system_error&) {
    leaves_host_ = false;  // The socket has already been reset, and the first read will report that.
  }
}

template <class Body>
auto SocketStream::while_open(Body body) {
  return [this, weak = weak_from_this(), body](auto... /*outcome*/) {
    if (const auto self = weak.lock()) guarded(body);
  };
}

// Writing.

void SocketStream::write() {
  while (!is_blocked_ && (!queue_.empty() || stream_.has_unsent())) {
    asio::error_code error;
    queue_.empty() ? stream_.flush(error) : on_written(write_some(error));
    if (!error) continue;
    if (error == asio::error::would_block) {
      stream_.socket().async_wait(Socket::wait_write, while_open([this] {
                                    is_blocked_ = false;
                                    write();
                                    handler_->on_progress();
                                  }));
    } else {
      // The reader reports the loss, so that what the peer sent last is still delivered.
      write_error_ = error;
      shut_down_input();
    }
    is_blocked_ = true;
  }
}

std::size_t SocketStream::write_some(asio::error_code& error) {
  std::array<asio::const_buffer, 2 * max_write_packets> pieces;
  std::size_t count = 0;
  std::size_t skip = written_;
  std::size_t room = leaves_host_ ? max_write_bytes : SIZE_MAX;
  const auto add = [&](const void* data, std::size_t bytes) {
    const asio::const_buffer piece = asio::buffer(asio::buffer(data, bytes) + skip, room);
    skip -= std::min(skip, bytes);
    room -= piece.size();
    if (piece.size() > 0) pieces.at(count++) = piece;
  };
  for (const Outgoing& next : std::span(queue_).first(std::min(queue_.size(), max_write_packets))) {
    Packet& packet = *next.packet;
    // Descriptors travel with the first byte of a write, so their packet must start one.
    if (count > 0 && !packet.outgoing_files.empty()) break;
    add(&packet.header, sizeof packet.header + (packet.external != nullptr ? 0 : packet.header.bytes()));
    if (packet.external != nullptr) add(packet.external, packet.header.bytes());
  }
  if (const SharedDescriptors& files = queue_.front().packet->outgoing_files;
      !files.empty() && written_ == 0) {
    std::vector<int> numbers;
    for (const auto& file : files) numbers.push_back(file->get());
    return send_with_descriptors(stream_.socket().native_handle(), pieces[0], numbers, error);
  }
  // MSG_EOR stops the kernel from merging the writes into packets that are larger than `max_write_bytes`.
  return stream_.write_some(std::span(pieces).first(count), leaves_host_ ? MSG_EOR : 0, error);
}

std::size_t SocketStream::undelivered_bytes() {
  int bytes = 0;
  if (is_tcp()) ioctl(stream_.socket().native_handle(), SIOCOUTQ, &bytes);
  return static_cast<std::size_t>(bytes);
}

void SocketStream::acknowledge_now() {
  const int on = 1;
  setsockopt(stream_.socket().native_handle(), IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

void SocketStream::limit_unsent(std::size_t bytes) {
  const auto limit = static_cast<int>(bytes);
  setsockopt(stream_.socket().native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &limit, sizeof limit);
}

// Reading.

void SocketStream::await_input() {
  const auto on_input = while_open([this] {
    read_available();
    if (handler_ != nullptr) await_input();
  });
  // The socket does not become readable for bytes that TLS has already taken from it.
  if (stream_.has_unread()) return asio::post(stream_.socket().get_executor(), on_input);
  stream_.socket().async_wait(Socket::wait_read, on_input);
}

void SocketStream::poll() {
  guarded([this] {
    read_available();
    if (handler_ != nullptr && stream_.has_unread())
      asio::post(stream_.socket().get_executor(), while_open([this] { poll(); }));
  });
}

void SocketStream::read_available() {
  // Limit the reads, so that a fast peer cannot starve the loop's other work.
  constexpr int max_reads = 8;
  const std::uint64_t before = bytes_read_;
  for (int reads = 0; reads < max_reads && handler_ != nullptr; ++reads) {
    // Reading into one buffer is faster than into two, so use two only in the middle of a body.
    const std::span<std::byte> direct =
        incoming() != nullptr && is_tcp() ? read_target() : std::span<std::byte>();
    const std::array pieces{asio::buffer(direct.data(), direct.size()), asio::buffer(read_ahead_)};
    asio::error_code error;
    const std::size_t bytes = read_some(std::span(pieces).last(direct.empty() ? 1 : 2), error);
    if (error == asio::error::would_block) break;
    if (error)
      return handler_->on_lost(*this, error == asio::error::eof && write_error_ ? write_error_ : error);
    bytes_read_ += bytes;
    const std::size_t in_place = std::min(bytes, direct.size());
    if (in_place > 0) on_received(in_place);
    copy_received(std::span(read_ahead_).first(bytes - in_place));
    // A Unix socket ends a read early at each group of descriptors.
    if (is_tcp() && bytes < direct.size() + read_ahead_.size()) break;
  }
  if (handler_ != nullptr && bytes_read_ != before) handler_->on_progress();
}

std::size_t SocketStream::read_some(std::span<const asio::mutable_buffer> pieces, asio::error_code& error) {
  if (is_tcp()) return stream_.read_some(pieces, error);
  if (descriptors_.size() > 1) throw Error(ErrorCode::protocol, "descriptors came with no packet");
  try {
    std::optional<ReceivedData> received =
        receive_with_descriptors(stream_.socket().native_handle(), pieces[0]);
    if (!received) {
      error = asio::error::would_block;
      return 0;
    }
    if (received->truncated || !received->descriptors.empty())
      descriptors_.push_back(std::move(received->descriptors));
    return received->bytes;
  } catch (const std::system_error& failure) {
    error = failure.code();
    return 0;
  }
}

std::vector<FileDescriptor> SocketStream::take_descriptors() {
  if (descriptors_.empty()) return PacketStream::take_descriptors();
  std::vector<FileDescriptor> files = std::move(descriptors_.front());
  descriptors_.erase(descriptors_.begin());
  return files;
}

// Ending.

void SocketStream::shut_down_input() {
  asio::error_code already_closed;
  stream_.socket().shutdown(Socket::shutdown_receive, already_closed);
}

void SocketStream::reset() {
  asio::error_code already_closed;
  stream_.socket().set_option(Socket::linger(true, 0), already_closed);
  close();
}

void SocketStream::close() {
  PacketStream::close();
  is_blocked_ = true;
  close_on_fork_.reset();
  asio::error_code already_closed;
  stream_.socket().close(already_closed);
}

}  // namespace troupe
