#include "transport/tcp/socket_link.hpp"

#include <fmt/core.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <cstring>
#include <span>

#include "messages/wire.hpp"

namespace troupe {
namespace {

// A header lies just before its payload, so that a frame is one piece to write.
constexpr std::size_t header_room = 64;
constexpr std::uint32_t longest_notice = 1U << 20;
constexpr std::size_t most_pieces = 16;
// The kernel sends up to 64 KiB as one packet, for the port to cut up. With its headers that is just over the
// burst that traffic shapers commonly allow, and a shaper then cuts it up in software, at ten times the cost.
// MSG_EOR keeps the kernel from joining these smaller writes again.
constexpr std::size_t packet_bytes = 40 * 1448;

std::size_t stride_of(const Geometry& geometry) { return header_room + geometry.slot_bytes; }

bool leaves_host(const Socket& socket) {
  try {
    return !is_nearby(socket);
  } catch (const std::system_error&) {
    return false;  // it is closed already, which the first read will report
  }
}

}  // namespace

SocketLink::SocketLink(Socket socket, Geometry geometry)
    : Link(geometry),
      socket_(std::move(socket)),
      crosses_network_(leaves_host(socket_)),
      linger_timer_(socket_.get_executor()),
      slots_(map_private((geometry.send_depth + geometry.receive_depth) * stride_of(geometry))),
      wanted_(&header_, sizeof header_) {
  socket_.non_blocking(true);
}

template <class Body>
auto SocketLink::while_alive(Body body) {
  return [weak = weak_from_this(), body](asio::error_code error, auto... results) {
    const auto self = weak.lock();
    if (!self || !self->socket_.is_open()) return;
    try {
      body(error, results...);
    } catch (...) {
      self->end(as_error(std::current_exception()));
    }
  };
}

std::byte* SocketLink::slot(std::size_t index) const {
  return slots_.get() + index * stride_of(ledger_.geometry()) + header_room;
}

Outbox SocketLink::outbox() {
  return {slots_ ? slot(0) : nullptr, stride_of(ledger_.geometry()), ledger_.geometry()};
}

void SocketLink::start(LinkObserver& observer) {
  observer_ = &observer;
  read();
}

void SocketLink::put(const FrameHeader& header) {
  FrameHeader numbered = header;
  std::byte* const frame = slot(ledger_.send(numbered)) - sizeof numbered;
  std::memcpy(frame, &numbered, sizeof numbered);
  credit_told_ = numbered.freed;
  outgoing_.push_back({frame, sizeof numbered + numbered.bytes, {}});
  // A large frame gains nothing from a batch, and is still in the cache.
  if (numbered.bytes > ahead_.size()) write();
}

void SocketLink::notify(const Notice& notice) { queue_control(FrameKind::notice, encode(notice)); }

void SocketLink::queue_control(FrameKind kind, const std::string& body) {
  credit_told_ = ledger_.released();
  const FrameHeader header{{}, 0, credit_told_, static_cast<std::uint32_t>(body.size()), kind};
  std::string whole = std::string(reinterpret_cast<const char*>(&header), sizeof header) + body;
  outgoing_.push_back({nullptr, whole.size(), std::move(whole)});
}

void SocketLink::return_credit(std::uint32_t least) {
  if (ledger_.released() - credit_told_ >= least) queue_control(FrameKind::credit, "");
}

// Credit usually rides on a frame going the other way. It goes alone when much is owed, or before a sleep.
void SocketLink::flush() {
  return_credit(std::max(ledger_.geometry().receive_depth / 2, 1U));
  write();
}

void SocketLink::arm() {
  return_credit(1);
  write();
}

void SocketLink::write() {
  while (!outgoing_.empty() && !write_blocked_) {
    std::array<asio::const_buffer, most_pieces> pieces;
    std::size_t count = 0;
    for (std::size_t room = crosses_network_ ? packet_bytes : SIZE_MAX;
         room > 0 && count < std::min(outgoing_.size(), pieces.size()); ++count) {
      const Outgoing& next = outgoing_[count];
      const auto whole =
          next.frame != nullptr ? asio::buffer(next.frame, next.bytes) : asio::buffer(next.owned);
      pieces[count] = asio::buffer(whole + (count == 0 ? written_ : 0), room);
      room -= pieces[count].size();
    }

    asio::error_code error;
    written_ += socket_.send(std::span(pieces.data(), count), crosses_network_ ? MSG_EOR : 0, error);
    auto unfinished = outgoing_.begin();
    for (; unfinished != outgoing_.end() && written_ >= unfinished->bytes; ++unfinished)
      written_ -= unfinished->bytes;
    outgoing_.erase(outgoing_.begin(), unfinished);

    if (error == asio::error::would_block) {
      write_blocked_ = true;
      socket_.async_wait(Socket::wait_write, while_alive([this](asio::error_code) {
                           write_blocked_ = false;
                           write();
                         }));
    } else if (error) {
      // The reader ends the link, once it has read the peer's last words.
      outgoing_.clear();
      written_ = 0;
      expect_no_more();
    }
  }
}

void SocketLink::read() {
  const auto direct = in_body_ ? wanted_ : asio::mutable_buffer();
  socket_.async_read_some(std::array{direct, asio::buffer(ahead_)},
                          while_alive([this, direct](asio::error_code error, std::size_t bytes) {
                            if (error) {
                              throw Error(ErrorCode::peer_lost, error == asio::error::eof
                                                                    ? "its connection closed"
                                                                    : error.message());
                            }
                            const std::size_t in_place = std::min(bytes, direct.size());
                            if (in_place > 0) take(in_place);
                            for (auto rest = asio::buffer(ahead_, bytes - in_place); rest.size() > 0;) {
                              const std::size_t copied = asio::buffer_copy(wanted_, rest);
                              rest += copied;
                              take(copied);
                            }
                            read();
                          }));
}

void SocketLink::take(std::size_t bytes) {
  wanted_ += bytes;
  if (wanted_.size() == 0 && !in_body_) begin_body();
  if (wanted_.size() == 0) finish_body();
}

void SocketLink::begin_body() {
  in_body_ = true;
  if (header_.kind == FrameKind::notice || header_.kind == FrameKind::credit) {
    if (header_.bytes > longest_notice) {
      throw Error(ErrorCode::protocol, fmt::format("a notice claims {} bytes", header_.bytes));
    }
    notice_.resize(header_.bytes);
    wanted_ = asio::buffer(notice_);
  } else {
    ledger_.check(header_);
    wanted_ = asio::buffer(slot(ledger_.geometry().send_depth + ledger_.next_slot_in()), header_.bytes);
  }
}

void SocketLink::finish_body() {
  in_body_ = false;
  wanted_ = asio::buffer(&header_, sizeof header_);
  if (header_.kind == FrameKind::notice || header_.kind == FrameKind::credit) {
    if (ledger_.learn_freed(header_.freed)) observer_->on_credit();
    if (header_.kind == FrameKind::notice) observer_->on_notice(decode_notice(notice_));
  } else {
    const std::byte* const payload = slot(ledger_.geometry().send_depth + ledger_.next_slot_in());
    observer_->on_frame({ledger_.receive(header_), payload});
  }
}

void SocketLink::expect_no_more() {
  asio::error_code already_closed;
  socket_.shutdown(Socket::shutdown_receive, already_closed);
}

void SocketLink::close(Seconds linger) {
  linger_until_ = deadline_after(linger);
  write();
  linger_timer_.expires_after(std::chrono::seconds(0));
  await_delivery();
}

// Closing a TCP socket with unread input resets it, which would discard what the kernel has yet to deliver.
void SocketLink::await_delivery() {
  linger_timer_.async_wait(while_alive([this](asio::error_code) {
    int unacknowledged = 0;
    if (ip_of(socket_.local_endpoint())) ioctl(socket_.native_handle(), SIOCOUTQ, &unacknowledged);
    if ((outgoing_.empty() && unacknowledged == 0) || linger_timer_.expiry() >= linger_until_) {
      throw Error(ErrorCode::closed, "the link is closed");
    }
    linger_timer_.expires_after(std::chrono::milliseconds(1));
    await_delivery();
  }));
}

void SocketLink::end(const Error& cause) {
  asio::error_code ignored;
  hidden_.reset();
  socket_.close(ignored);
  outgoing_.clear();
  observer_->on_end(cause);
}

}  // namespace troupe
