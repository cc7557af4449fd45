#include "transport/connection/packet_stream.hpp"

#include <fmt/core.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <asio/post.hpp>
#include <cstring>

#include "transport/sockets/fd_passing.hpp"

namespace troupe {

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): `read_ahead_` takes no memory until it is used
PacketStream::PacketStream(Stream stream, PacketPool& pool, Handler& handler)
    : stream_(std::move(stream)), pool_(pool), handler_(&handler) {
  Socket& socket = stream_.socket();
  socket.non_blocking(true);
  close_on_fork_.emplace(socket.native_handle());
  is_tcp_ = ip_of(socket.local_endpoint()).has_value();
  try {
    leaves_host_ = !is_same_host(socket);
  } catch (const std::system_error&) {
    leaves_host_ = false;  // The socket has already been reset, and the first read will report that.
  }
}

template <class Body>
void PacketStream::guarded(Body body) {
  if (handler_ == nullptr) return;
  try {
    body();
  } catch (...) {
    if (handler_ != nullptr) handler_->on_fault(as_error(std::current_exception()));
  }
}

template <class Body>
auto PacketStream::while_open(Body body) {
  return [weak = weak_from_this(), body](auto... /*outcome*/) {
    if (const auto self = weak.lock()) self->guarded(body);
  };
}

// Writing.

void PacketStream::queue(Packet& packet) {
  queue_.push_back({&packet, nullptr});
  packet.is_pinned = true;
  packet.stream = this;
}

void PacketStream::queue(PacketPtr packet) {
  Packet* const pointer = packet.get();
  queue_.push_back({pointer, std::move(packet)});
}

void PacketStream::reclaim_loans(std::uint64_t channel) {
  for (const Outgoing& each : queue_) {
    if (each.packet->header.channel == channel) each.packet->internalise(each.packet->header.bytes());
  }
}

void PacketStream::write() {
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

std::size_t PacketStream::write_some(asio::error_code& error) {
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

void PacketStream::on_written(std::size_t bytes) {
  written_ += bytes;
  auto unfinished = queue_.begin();
  for (; unfinished != queue_.end(); ++unfinished) {
    const std::size_t size = sizeof(PacketHeader) + unfinished->packet->header.bytes();
    if (written_ < size) break;
    written_ -= size;
    unfinished->packet->is_pinned = false;
  }
  queue_.erase(queue_.begin(), unfinished);
}

bool PacketStream::is_drained() { return is_idle() && undelivered_bytes() == 0; }

std::size_t PacketStream::undelivered_bytes() {
  int bytes = 0;
  if (is_tcp_) ioctl(stream_.socket().native_handle(), SIOCOUTQ, &bytes);
  return static_cast<std::size_t>(bytes);
}

void PacketStream::acknowledge_now() {
  const int on = 1;
  setsockopt(stream_.socket().native_handle(), IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

void PacketStream::limit_unsent(std::size_t bytes) {
  const auto limit = static_cast<int>(bytes);
  setsockopt(stream_.socket().native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &limit, sizeof limit);
}

// Reading.

void PacketStream::await_input() {
  const auto on_input = while_open([this] {
    read_available();
    if (handler_ != nullptr) await_input();
  });
  // The socket does not become readable for bytes that TLS has already taken from it.
  if (stream_.has_unread()) return asio::post(stream_.socket().get_executor(), on_input);
  stream_.socket().async_wait(Socket::wait_read, on_input);
}

void PacketStream::poll() {
  guarded([this] {
    read_available();
    if (handler_ != nullptr && stream_.has_unread())
      asio::post(stream_.socket().get_executor(), while_open([this] { poll(); }));
  });
}

void PacketStream::read_available() {
  // Limit the reads, so that a fast peer cannot starve the loop's other work.
  constexpr int max_reads = 8;
  const std::uint64_t before = bytes_read_;
  for (int reads = 0; reads < max_reads && handler_ != nullptr; ++reads) {
    // Reading into one buffer is faster than into two, so use two only in the middle of a body.
    const std::span<std::byte> direct = incoming_ && is_tcp_ ? read_target() : std::span<std::byte>();
    const std::array pieces{asio::buffer(direct.data(), direct.size()), asio::buffer(read_ahead_)};
    asio::error_code error;
    const std::size_t bytes = read_some(std::span(pieces).last(direct.empty() ? 1 : 2), error);
    if (error == asio::error::would_block) break;
    if (error)
      return handler_->on_lost(*this, error == asio::error::eof && write_error_ ? write_error_ : error);
    bytes_read_ += bytes;
    const std::size_t in_place = std::min(bytes, direct.size());
    if (in_place > 0) on_received(in_place);
    for (std::span rest = std::span(read_ahead_).first(bytes - in_place);
         !rest.empty() && handler_ != nullptr;) {
      const std::span<std::byte> target = read_target();
      const std::size_t count = std::min(rest.size(), target.size());
      std::memcpy(target.data(), rest.data(), count);
      rest = rest.subspan(count);
      on_received(count);
    }
    // A Unix socket ends a read early at each group of descriptors.
    if (is_tcp_ && bytes < direct.size() + read_ahead_.size()) break;
  }
  if (handler_ != nullptr && bytes_read_ != before) handler_->on_progress();
}

std::size_t PacketStream::read_some(std::span<const asio::mutable_buffer> pieces, asio::error_code& error) {
  if (is_tcp_) return stream_.read_some(pieces, error);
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

std::span<std::byte> PacketStream::read_target() {
  const std::span<std::byte> whole = incoming_ ? std::span(incoming_->body(), header_.bytes())
                                               : std::as_writable_bytes(std::span(&header_, 1));
  return whole.subspan(received_);
}

void PacketStream::on_received(std::size_t bytes) {
  received_ += bytes;
  if (!incoming_ && received_ == sizeof header_) begin_body();
  if (!incoming_ || received_ < header_.bytes()) return;
  received_ = 0;
  handler_->on_packet(*this, std::move(incoming_));
}

void PacketStream::begin_body() {
  if (header_.kind > PacketKind::pong || header_.bytes() > PacketPool::max_body_bytes) {
    throw Error(ErrorCode::protocol, fmt::format("a packet of kind {} claims {} bytes",
                                                 static_cast<int>(header_.kind), header_.bytes()));
  }
  incoming_ = pool_.make(header_.kind, header_.bytes());
  incoming_->header = header_;
  received_ = 0;
  if (header_.kind == PacketKind::frame) incoming_->external = handler_->place_for(header_);
  if (header_.descriptors == 0) return;
  if (descriptors_.empty()) throw Error(ErrorCode::protocol, "a packet came without its descriptors");
  incoming_->incoming_files = std::move(descriptors_.front());
  descriptors_.erase(descriptors_.begin());
}

void PacketStream::stop_placing() {
  if (incoming_) incoming_->internalise(received_);
}

// Ending.

void PacketStream::shut_down_input() {
  asio::error_code already_closed;
  stream_.socket().shutdown(Socket::shutdown_receive, already_closed);
}

void PacketStream::reset() {
  asio::error_code already_closed;
  stream_.socket().set_option(Socket::linger(true, 0), already_closed);
  close();
}

void PacketStream::close() {
  handler_ = nullptr;
  is_blocked_ = true;
  queue_.clear();
  incoming_.reset();
  close_on_fork_.reset();
  asio::error_code already_closed;
  stream_.socket().close(already_closed);
}

}  // namespace troupe
