#include "transport/connection/connection_link.hpp"

#include <fmt/core.h>

#include <asio/post.hpp>
#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>
#include <cstring>

#include "messages/wire.hpp"
#include "platform/os/log.hpp"

namespace troupe {
namespace {

// A link is started as soon as it is set up, so an honest peer cannot send nearly this much before that.
constexpr std::size_t max_backlog_bytes = 64U << 20;

bool is_same_part(const FrameHeader& one, const FrameHeader& other) {
  return one.signature.call == other.signature.call && one.turn == other.turn;
}

}  // namespace

ConnectionLink::ConnectionLink(std::shared_ptr<Connection> connection, std::uint64_t channel)
    : Link({}),
      connection_(std::move(connection)),
      channel_(channel),
      timer_(connection_->io_),
      setup_kind_(channel % 2 == 1 ? PacketKind::open : PacketKind::setup) {
  connection_->links_.emplace(channel_, this);
}

ConnectionLink::~ConnectionLink() {
  try {
    send_close();
    connection_->send_window_.set_excess(excess_, 0);
    connection_->held_cost_ -= cost_received_ - cost_released_;
    connection_->forget(channel_);
  } catch (...) {
    connection_->links_.erase(channel_);
    log(LogLevel::info, "could not tell a peer that a channel is closed");
  }
}

// Setting up.

void ConnectionLink::write_message(const SetupMessage& message, SharedDescriptors files) {
  PacketPtr packet = connection_->pool_->make(setup_kind_, encode(message));
  setup_kind_ = PacketKind::setup;
  packet->outgoing_files = std::move(files);
  send(std::move(packet));
  connection_->write();
}

Async<SetupMessage> ConnectionLink::read_message() {
  const Clock::time_point deadline = deadline_after(reply_timeout);
  while (backlog_.empty()) {
    if (end_) throw ChannelEnded(*end_);
    if (Clock::now() >= deadline) throw ChannelEnded({ErrorCode::peer_silent, "it does not answer"});
    asio::error_code woken;
    timer_.expires_at(deadline);
    co_await timer_.async_wait(asio::redirect_error(asio::use_awaitable, woken));
  }
  const PacketPtr packet = backlog_.pop();
  if (packet->header.kind > PacketKind::setup)
    throw Error(ErrorCode::protocol, "data came before its channel was set up");
  keep_descriptors(*packet);
  co_return decode_setup(packet->text());
}

void ConnectionLink::use_slots(Geometry geometry) {
  flow_control_ = FlowControl(geometry);
  slots_.resize(geometry.send_depth);
}

void ConnectionLink::keep_descriptors(Packet& packet) {
  descriptors_.reset();
  if (packet.incoming_files.size() == packet.header.descriptors)
    descriptors_ = std::move(packet.incoming_files);
}

std::vector<FileDescriptor> ConnectionLink::take_descriptors() {
  if (!descriptors_) throw system_failure("receive a peer's shared memory", EMFILE);
  return std::exchange(*descriptors_, {});
}

Outbox ConnectionLink::outbox() {
  return {.geometry = flow_control_.geometry(), .borrower = this, .allocator = this};
}

void ConnectionLink::start(LinkObserver& observer) {
  observer_ = &observer;
  if (backlog_.empty() && !end_) return;
  asio::post(connection_->io_, [weak = weak_from_this()] {
    // The observer may drop the link at any packet, and must then hear no more of it.
    while (const auto self = weak.lock()) {
      if (self->backlog_.empty()) return self->report_end();
      self->deliver_from_backlog();
    }
  });
}

// Sending.

std::byte* ConnectionLink::allocate(std::uint64_t frame, std::size_t bytes) {
  PacketPtr& packet = slots_[frame % slots_.size()].packet;
  if (!packet || packet->capacity < bytes) packet = connection_->pool_->make(PacketKind::frame, bytes);
  packet->external = nullptr;
  packet->header.frame.bytes = static_cast<std::uint32_t>(bytes);
  return packet->room();
}

// The frame gets room of its own all the same, so that `reclaim` has somewhere to copy to and cannot fail.
void ConnectionLink::lend(std::uint64_t frame, std::span<const std::byte> payload) {
  allocate(frame, payload.size());
  slots_[frame % slots_.size()].packet->external = const_cast<std::byte*>(payload.data());
}

void ConnectionLink::reclaim() {
  expectations_.clear();
  for (const Slot& slot : slots_) {
    if (slot.packet) slot.packet->internalise(slot.packet->header.bytes());
  }
  connection_->reclaim(channel_);
}

void ConnectionLink::put(const FrameHeader& header) {
  Slot& slot = slots_[flow_control_.next_slot_out()];
  PacketPool& pool = *connection_->pool_;
  PacketPtr packet = slot.packet ? std::move(slot.packet) : pool.make(PacketKind::frame, header.bytes);
  // A frame is charged for its payload, so it must not hold on to much more memory than that.
  if (packet->capacity > std::max<std::size_t>(2 * std::size_t{header.bytes}, frame_cost(0)))
    packet = pool.make(PacketKind::frame, packet->text().substr(0, header.bytes));
  packet->header.frame = header;
  flow_control_.send(packet->header.frame);
  slot.cost_through = cost_put_ += frame_cost(header.bytes);
  send(std::move(packet));
  // A bulk frame keeps its slot until a stream takes it, so that little bulk queues ahead of a small call.
  // A small frame frees its slot at once, so that many can share a write.
  if (in_bulk_queue_ == 0) on_frame_taken();
  if (header.bytes > max_small_packet_bytes) connection_->write();
}

void ConnectionLink::notify(const Notice& notice) {
  send(connection_->pool_->make(PacketKind::notice, encode(notice)));
}

void ConnectionLink::notify_with_descriptor(const Notice& notice,
                                            std::shared_ptr<const FileDescriptor> file) {
  PacketPtr packet = connection_->pool_->make(PacketKind::notice, encode(notice));
  packet->outgoing_files.push_back(std::move(file));
  send(std::move(packet));
}

void ConnectionLink::ring_doorbell() {
  send(connection_->pool_->make(PacketKind::credit));
  connection_->write();
}

void ConnectionLink::send(PacketPtr packet) {
  if (end_ || has_sent_close_) return;
  PacketHeader& header = packet->header;
  header.channel = channel_;
  header.descriptors = static_cast<std::uint8_t>(packet->outgoing_files.size());
  header.value = cost_reported_ = cost_released_;
  frames_owed_ = 0;
  const bool bulk =
      header.kind != PacketKind::credit && (header.bytes() > max_small_packet_bytes || in_bulk_queue_ > 0);
  if (bulk) ++in_bulk_queue_;
  connection_->queue(std::move(packet), bulk);
}

void ConnectionLink::flush() {
  return_credit(std::max(flow_control_.geometry().receive_depth / 2, 1U));
  const auto self = shared_from_this();
  // The owner may answer with more small frames, and then has the link flushed again. They share the write.
  report_credit();
  if (awaits_flush) return;
  connection_->write();
  report_credit();
}

void ConnectionLink::on_sent(const PacketHeader& header, bool bulk) {
  if (bulk) --in_bulk_queue_;
  if (header.kind == PacketKind::close) close_sequence_ = header.sequence;
  if (bulk && header.kind == PacketKind::frame) on_frame_taken();
}

void ConnectionLink::on_frame_taken() {
  ++frames_sent_;
  free_slots();
}

// Credit for sending.

std::size_t ConnectionLink::excess_through(std::uint64_t cost) const {
  return cost - std::min(cost, cost_released_by_peer_ + base_window);
}

void ConnectionLink::free_slots() {
  const std::uint64_t before = frames_freed_;
  for (; frames_freed_ < frames_sent_; ++frames_freed_) {
    const std::uint64_t cost = slots_[frames_freed_ % slots_.size()].cost_through;
    if (!connection_->send_window_.set_excess(excess_, excess_through(cost))) break;
    cost_freed_ = cost;
  }
  // One entry is enough for all the slots that are freed before the owner is told.
  if (frames_freed_ > before && before == flow_control_.freed() && flow_control_.credits() == 0)
    connection_->have_credit_.push_back(channel_);
}

void ConnectionLink::on_released(std::uint64_t cost) {
  if (cost <= cost_released_by_peer_) return;
  if (cost > cost_put_) throw Error(ErrorCode::protocol, "credit came for frames that were never sent");
  cost_released_by_peer_ = cost;
  connection_->send_window_.set_excess(excess_, excess_through(cost_freed_));
  free_slots();
}

void ConnectionLink::report_credit() {
  if (observer_ == nullptr || flow_control_.credits() > 0) return;
  std::erase(connection_->have_credit_, channel_);
  if (flow_control_.update_freed(static_cast<std::uint32_t>(frames_freed_))) observer_->on_credit();
}

// Credit for the peer.

void ConnectionLink::release() {
  const std::size_t cost = frame_cost(held_.pop()->header.bytes());
  cost_released_ += cost;
  connection_->held_cost_ -= cost;
  ++frames_owed_;
}

// Credit usually rides on a packet that goes the other way. Less than half the base window can never stall
// the peer, and so waits for one. More is sent alone when it is half the slots' worth, or before the loop
// sleeps.
void ConnectionLink::return_credit(std::uint32_t min_frames) {
  if (cost_released_ - cost_reported_ < base_window / 2) return;
  if (frames_owed_ >= min_frames) return send(connection_->pool_->make(PacketKind::credit));
  call_before_sleep();
}

void ConnectionLink::call_before_sleep() {
  if (!std::exchange(is_listed_as_owing_, true)) connection_->owe_credit_.push_back(channel_);
}

void ConnectionLink::return_all_credit() {
  is_listed_as_owing_ = false;
  packet_observer_ != nullptr ? packet_observer_->on_sleep() : return_credit(0);
}

// Receiving.

void ConnectionLink::expect(std::uint64_t frames_seen, const FrameHeader& header, std::byte* place) {
  if (frames_seen != frames_received_) return;
  take_place(header);
  expectations_.push_back({header, place});
}

std::byte* ConnectionLink::take_place(const FrameHeader& header) {
  const auto found = std::ranges::find_if(
      expectations_, [&](const Expectation& each) { return is_same_part(each.header, header); });
  if (found == expectations_.end()) return nullptr;
  const Expectation expected = *found;
  expectations_.erase(found);
  const bool fits = is_chunk(header.kind) && header.signature == expected.header.signature &&
                    header.bytes == expected.header.bytes;
  // The owner is still to get the frames in the backlog, and may be expecting one of those.
  return fits && backlog_.empty() ? expected.place : nullptr;
}

// A fault here concerns only this channel, so it must not reach the connection.
void ConnectionLink::on_packet(PacketPtr packet) {
  const auto self = shared_from_this();
  if (packet->header.kind == PacketKind::close) return end({ErrorCode::peer_lost, "its connection closed"});
  try {
    if (observer_ != nullptr && backlog_.empty()) return deliver(std::move(packet));
    backlog_bytes_ += frame_cost(packet->header.bytes());
    if (backlog_bytes_ > max_backlog_bytes)
      throw Error(ErrorCode::protocol, "a peer floods a channel that is not open yet");
    backlog_.push(std::move(packet));
    if (observer_ == nullptr) timer_.cancel();
  } catch (...) {
    backlog_.clear();
    send_close();
    end(as_error(std::current_exception()));
  }
}

void ConnectionLink::deliver_from_backlog() {
  try {
    deliver(backlog_.pop());
  } catch (...) {
    backlog_.clear();
    send_close();
    end(as_error(std::current_exception()));
  }
}

void ConnectionLink::deliver(PacketPtr packet) {
  const PacketKind kind = packet->header.kind;
  if (kind <= PacketKind::setup) throw Error(ErrorCode::protocol, "a control message came out of turn");
  if (packet_observer_ != nullptr && kind != PacketKind::notice)
    return packet_observer_->on_packet(std::move(packet));
  on_released(packet->header.value);
  if (kind == PacketKind::frame) return deliver_frame(std::move(packet));
  if (kind == PacketKind::credit && !flow_control_.geometry().has_slots()) return observer_->on_credit();
  if (kind != PacketKind::notice) return;
  keep_descriptors(*packet);
  observer_->on_notice(decode_notice(packet->text()));
}

void ConnectionLink::deliver_frame(PacketPtr packet) {
  const FrameHeader& header = packet->header.frame;
  const Geometry& geometry = flow_control_.geometry();
  const std::size_t cost = frame_cost(header.bytes);
  const std::size_t allowance = base_window + connection_->receive_window_.max_size() +
                                geometry.receive_depth * frame_cost(geometry.slot_bytes);
  if (header.sequence != static_cast<std::uint32_t>(frames_received_) || header.bytes > geometry.slot_bytes ||
      geometry.receive_depth == 0 || cost_received_ + cost - cost_released_ > allowance) {
    throw Error(ErrorCode::protocol,
                fmt::format("frame {} of {} bytes came where frame {} of at most {} was due, with {} of {} "
                            "bytes of credit used",
                            header.sequence, header.bytes, frames_received_, geometry.slot_bytes,
                            cost_received_ - cost_released_, allowance));
  }
  ++frames_received_;
  cost_received_ += cost;
  connection_->held_cost_ += cost;
  // The owner may have expected this frame, perhaps for a second time, while it was already being read.
  take_place(header);
  flow_control_.update_freed(static_cast<std::uint32_t>(frames_freed_));
  observer_->on_frame({&header, held_.push(std::move(packet)).body()});
}

// Ending.

void ConnectionLink::send_close() {
  // The peer does not know of a channel on which nothing was sent.
  if (end_ || has_sent_close_ || setup_kind_ == PacketKind::open) return;
  send(connection_->pool_->make(PacketKind::close));
  has_sent_close_ = true;
  connection_->write();
}

void ConnectionLink::close(Seconds linger) {
  send_close();
  timer_.expires_after(std::chrono::seconds(0));
  await_delivery(deadline_after(linger));
}

// The process may exit as soon as its links have ended. That can reset a TCP socket, which discards whatever
// the kernel has not delivered yet.
void ConnectionLink::await_delivery(Clock::time_point deadline) {
  timer_.async_wait([this, weak = weak_from_this(), deadline](asio::error_code) {
    const auto self = weak.lock();
    if (!self || end_) return;
    if ((close_sequence_ && connection_->has_delivered(*close_sequence_)) || Clock::now() >= deadline)
      return end({ErrorCode::closed, "the link is closed"});
    timer_.expires_after(std::chrono::milliseconds(1));
    await_delivery(deadline);
  });
}

void ConnectionLink::end(const Error& cause) {
  const auto self = shared_from_this();
  if (!end_) end_ = cause;
  timer_.cancel();
  connection_->send_window_.set_excess(excess_, 0);
  connection_->forget(channel_);
  report_end();
}

void ConnectionLink::report_end() {
  if (end_ && backlog_.empty() && observer_ != nullptr) std::exchange(observer_, nullptr)->on_end(*end_);
}

}  // namespace troupe
