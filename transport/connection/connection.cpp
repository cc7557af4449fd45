#include "transport/connection/connection.hpp"

#include <algorithm>
#include <asio/post.hpp>

#include "messages/wire.hpp"
#include "transport/connection/connection_link.hpp"

namespace troupe {
namespace {

// An acknowledgement usually rides on a packet that goes the other way. It is sent alone after this much.
constexpr std::size_t max_unacknowledged_cost = 256U << 10;
// The credit of an honest peer's channels stops it long before this.
constexpr std::size_t max_early_bytes = std::size_t{4} << 30;
// Writes to windows take no credit. This bounds what the peer must hold while it waits for a slower stream.
constexpr std::size_t max_retained_write_bytes = 32U << 20;

std::uint64_t clock_reading() { return Clock::now().time_since_epoch().count(); }

}  // namespace

Connection::Connection(asio::io_context& io, std::shared_ptr<PacketPool> pool, std::size_t network_memory,
                       Observer& observer)
    : io_(io),
      pool_(std::move(pool)),
      observer_(&observer),
      send_window_(network_memory),
      receive_window_(network_memory) {}

// Channels.

std::shared_ptr<ConnectionLink> Connection::open_channel() {
  return std::make_shared<ConnectionLink>(shared_from_this(), 2 * ++channels_opened_ + 1);
}

ConnectionLink* Connection::find(std::uint64_t channel) const {
  const auto found = links_.find(channel);
  return found == links_.end() ? nullptr : found->second;
}

void Connection::forget(std::uint64_t channel) {
  if (links_.erase(channel) > 0 && links_.empty() && observer_ != nullptr) observer_->on_unused();
  if (!rdma_handler_) return;
  // That may have been the last link for which the loop polled, and the streams must then wake it themselves.
  asio::post(io_, [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    for (const auto& stream : self->streams_) stream->arm();
    self->poll_rdma();
  });
}

void Connection::reclaim(std::uint64_t channel) {
  for (const PacketQueue* queue : {&small_, &bulk_, &retained_}) {
    for (Packet* packet = queue->front(); packet != nullptr; packet = packet->next) {
      if (packet->header.channel == channel) packet->internalise(packet->header.bytes());
    }
  }
  for (const auto& stream : streams_) {
    stream->reclaim_loans(channel);
    if (stream->incoming() != nullptr && (stream->incoming()->header.channel ^ 1) == channel)
      stream->stop_placing();
  }
}

// Streams.

SocketStream& Connection::add_stream(Stream stream) {
  const auto added = std::make_shared<SocketStream>(std::move(stream));
  add_stream(added);
  if (is_tcp_) send_unsequenced(*added, PacketKind::ping, clock_reading());
  return *added;
}

void Connection::add_stream(std::shared_ptr<PacketStream> stream) {
  if (!stream->is_rdma()) is_tcp_ = stream->medium() == PacketStream::Medium::tcp;
  streams_.emplace_back(std::move(stream))->start(*pool_, *this);
}

bool Connection::has_sockets() const { return !std::ranges::all_of(streams_, &PacketStream::is_rdma); }

bool Connection::uses_rdma() const {
  return rdma_handler_ &&
         std::ranges::any_of(streams_, [](const auto& each) { return each->is_rdma() && !each->is_standby; });
}

void Connection::remove_stream(PacketStream& stream) {
  stream.reset();
  for (Packet* packet = retained_.front(); packet != nullptr; packet = packet->next) {
    if (packet->stream != &stream) continue;
    resends_.push_back(packet);
    packet->stream = nullptr;
    packet->is_pinned = true;
  }
  std::erase_if(streams_, [&](const auto& each) { return each.get() == &stream; });
}

void Connection::on_lost(PacketStream& stream, asio::error_code error) {
  const auto self = shared_from_this();
  if (stream.is_rdma()) {
    halt_stream(stream.number());
    return on_progress();
  }
  // A peer that exits closes its sockets, while its last packets may still be in a completion queue.
  poll_rdma();
  if (observer_ == nullptr) return;
  remove_stream(stream);
  observer_->on_stream_lost(stream, error);
  on_progress();
}

void Connection::halt_stream(std::uint16_t number) {
  const auto found = std::ranges::find(streams_, number, &PacketStream::number);
  if (found == streams_.end()) return;
  const std::shared_ptr<PacketStream> stream = (*found)->shared_from_this();
  remove_stream(*stream);
  std::shared_ptr(rdma_handler_)->on_stream_lost(*stream);
}

void Connection::poll() {
  const auto self = shared_from_this();
  // NOLINTNEXTLINE(modernize-loop-convert): a stream may be removed meanwhile
  for (std::size_t i = 0; i < streams_.size(); ++i) std::shared_ptr(streams_[i])->poll();
}

void Connection::poll_rdma() {
  const auto self = shared_from_this();
  // NOLINTNEXTLINE(modernize-loop-convert): a stream may be removed meanwhile
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    if (streams_[i]->is_rdma()) streams_[i]->poll();
  }
}

void Connection::ping() {
  for (const auto& stream : streams_) {
    // The other end of a queue pair that has yet to pass its trial may not be connected.
    if (stream->is_idle() && !(stream->is_rdma() && stream->is_standby))
      send_unsequenced(*stream, PacketKind::ping, clock_reading());
  }
}

void Connection::note_activity() {
  if (!std::exchange(is_active_, true)) observer_->on_activity();
}

bool Connection::take_activity() {
  // The acknowledgement of a packet that was still pinned has not freed it.
  on_acknowledged(last_acknowledged_);
  return std::exchange(is_active_, false) || !retained_.empty() || !early_.empty();
}

// Sending.

void Connection::queue(PacketPtr packet, bool bulk) {
  if (observer_ == nullptr) return;
  (bulk ? bulk_ : small_).push(std::move(packet));
  note_activity();
}

void Connection::send(const RdmaMessage& message) {
  queue(pool_->make(PacketKind::rdma, encode(message)), false);
  write();
}

bool Connection::has_queued() const {
  return !resends_.empty() || !small_.empty() ||
         (!bulk_.empty() && (bulk_.front()->header.kind != PacketKind::write ||
                             retained_write_bytes_ < max_retained_write_bytes));
}

void Connection::write() {
  while (has_queued()) {
    PacketStream* const stream = choose_stream();
    if (stream == nullptr) return;
    std::size_t bytes = 0;
    for (std::size_t count = 0;
         count < PacketStream::max_write_packets && bytes < PacketStream::max_write_bytes && has_queued();
         ++count)
      bytes += give_next_packet(*stream);
    stream->write();
  }
}

// Small packets stay on the first stream while it has room, since spreading them would only reorder them.
// Bulk goes to the stream that would deliver it soonest, and in turn to those that are level. Equal turns
// alone would hold every stream to the slowest one's rate whenever the window is what limits the sender.
PacketStream* Connection::choose_stream() {
  const bool spreads = !bulk_.empty() && streams_.size() > 1;
  const std::size_t first = spreads ? next_stream_ : 0;
  const bool by_rdma = uses_rdma();
  PacketStream* soonest = nullptr;
  double least_wait = 0;
  for (std::size_t tried = 0; tried < streams_.size(); ++tried) {
    const std::size_t index = (first + tried) % streams_.size();
    PacketStream& stream = *streams_[index];
    if (stream.is_rdma() != by_rdma || stream.is_standby || !stream.is_idle()) continue;
    if (!spreads) return &stream;
    const std::size_t half_writes = 2 * stream.undelivered_bytes() / PacketStream::max_write_bytes;
    const double wait = static_cast<double>(half_writes + 2) * stream.slowness;
    if (soonest != nullptr && wait >= least_wait) continue;
    soonest = &stream;
    least_wait = wait;
    next_stream_ = index + 1;
  }
  return soonest;
}

std::size_t Connection::give_next_packet(PacketStream& stream) {
  if (!resends_.empty()) {
    Packet& packet = *resends_.front();
    stamp(packet.header);
    stream.queue(packet);
    resends_.pop_front();
    return sizeof packet.header + packet.header.bytes();
  }
  const bool bulk = small_.empty();
  PacketPtr packet = (bulk ? bulk_ : small_).pop();
  PacketHeader& header = packet->header;
  header.sequence = ++last_sent_;
  stamp(header);
  if (packet->source && !packet->is_ordered && stream.plan_direct_write(*packet))
    header.written_by = stream.number();
  if (header.kind == PacketKind::write) retained_write_bytes_ += header.bytes();
  // A Unix socket loses nothing while both processes live, so its packets need not be kept.
  is_tcp_ ? stream.queue(retained_.push(std::move(packet))) : stream.queue(std::move(packet));
  if (ConnectionLink* const link = find(header.channel)) link->on_sent(header, bulk);
  return sizeof header + header.bytes();
}

void Connection::stamp(PacketHeader& header) {
  header.acknowledged = last_received_;
  unacknowledged_cost_ = 0;
}

void Connection::send_unsequenced(PacketStream& stream, PacketKind kind, std::uint64_t value) {
  PacketPtr packet = pool_->make(kind);
  packet->header.value = value;
  stamp(packet->header);
  stream.queue(std::move(packet));
  stream.write();
}

void Connection::on_acknowledged(std::uint64_t sequence) {
  if (sequence > last_sent_)
    throw Error(ErrorCode::protocol, "a peer acknowledges packets that were never sent");
  last_acknowledged_ = std::max(last_acknowledged_, sequence);
  while (!retained_.empty() && retained_.front()->header.sequence <= last_acknowledged_ &&
         !retained_.front()->is_pinned) {
    const PacketPtr packet = retained_.pop();
    if (packet->header.kind == PacketKind::write) retained_write_bytes_ -= packet->header.bytes();
  }
}

// The peer's kernel acknowledges even while its process is stopped, so a frozen peer does not delay a close.
bool Connection::has_delivered(std::uint64_t sequence) const {
  return sequence <= last_acknowledged_ ||
         (resends_.empty() && !streams_.empty() && std::ranges::all_of(streams_, &PacketStream::is_drained));
}

void Connection::on_progress() {
  const auto self = shared_from_this();
  write();
  while (!have_credit_.empty()) {
    ConnectionLink* const link = find(have_credit_.back());
    have_credit_.pop_back();
    if (link != nullptr) link->report_credit();
  }
  if (unacknowledged_cost_ < max_unacknowledged_cost) return;
  if (PacketStream* const stream = choose_stream(); stream != nullptr && is_tcp_)
    send_unsequenced(*stream, PacketKind::ack, 0);
}

void Connection::arm() {
  for (const std::uint64_t channel : owe_credit_) {
    if (ConnectionLink* const link = find(channel)) link->return_all_credit();
  }
  owe_credit_.clear();
  write();
  for (const auto& stream : streams_) stream->arm();
}

// Receiving.

// Only the next packet in order may go into the user's memory. Until all earlier ones have been delivered,
// the channel's owner may be expecting one of those.
std::byte* Connection::place_for(const PacketHeader& header) {
  ConnectionLink* const link = header.sequence == last_received_ + 1 ? find(header.channel ^ 1) : nullptr;
  return link != nullptr ? link->take_place(header.frame) : nullptr;
}

void Connection::on_packet(PacketStream& from, PacketPtr packet) {
  const auto self = shared_from_this();
  const PacketHeader& header = packet->header;
  on_acknowledged(header.acknowledged);
  if (header.kind > PacketKind::window) return on_unsequenced(from, header);
  note_activity();
  if (header.written_by != 0 && !packet->has_landed) halt_stream(header.written_by);
  const std::uint64_t sequence = header.sequence;
  const std::size_t cost = frame_cost(header.bytes());
  if (sequence <= last_received_ || early_.contains(sequence)) return;  // It was sent twice.
  if (is_tcp_ && !has_place_at_peer(header.kind)) sample_arrival(cost);
  if (sequence > last_received_ + 1) {
    early_bytes_ += cost;
    if (early_bytes_ > max_early_bytes) throw Error(ErrorCode::protocol, "a peer has left out a packet");
    early_.emplace(sequence, std::move(packet));
    // The sender may now be waiting for a slower stream. If the kernel delayed its acknowledgement meanwhile,
    // this stream would look as slow as that one.
    if (cost > ReceiveWindow::sample_bytes / 4) from.acknowledge_now();
    return;
  }
  deliver(std::move(packet));
  while (!early_.empty() && early_.begin()->first == last_received_ + 1) {
    PacketPtr next = std::move(early_.extract(early_.begin()).mapped());
    early_bytes_ -= frame_cost(next->header.bytes());
    deliver(std::move(next));
  }
}

void Connection::on_unsequenced(PacketStream& from, const PacketHeader& header) {
  // A stream that is full need not answer, because the peer is hearing from it anyway.
  if (header.kind == PacketKind::ping && from.is_idle())
    send_unsequenced(from, PacketKind::pong, header.value);
  if (header.kind != PacketKind::pong) return;
  const Seconds time = Clock::duration(static_cast<Clock::rep>(clock_reading() - header.value));
  if (time > Seconds::zero() && (from.round_trip == Seconds::zero() || time < from.round_trip))
    from.round_trip = time;
}

void Connection::deliver(PacketPtr packet) {
  const PacketHeader& header = packet->header;
  ++last_received_;
  unacknowledged_cost_ += frame_cost(header.bytes());
  // A stream that the peer has given up may still be receiving its own copy of this packet.
  for (const auto& stream : streams_) {
    if (stream->incoming() != nullptr && stream->incoming()->header.sequence == last_received_)
      stream->stop_placing();
  }
  const std::uint64_t channel = header.channel ^ 1;
  ConnectionLink* const link = find(channel);
  if (header.kind == PacketKind::window) {
    send_window_.resize(header.value);
    for (const auto& [number, each] : links_) each->free_slots();
  } else if (header.kind == PacketKind::rdma) {
    if (!rdma_handler_) throw Error(ErrorCode::protocol, "a peer sets RDMA up without having been asked");
    std::shared_ptr(rdma_handler_)->on_message(decode_rdma(packet->text()));
  } else if (header.kind == PacketKind::open) {
    if (link != nullptr || channel % 2 == 1)
      throw Error(ErrorCode::protocol, "a peer opened a channel under a wrong number");
    const auto opened = std::make_shared<ConnectionLink>(shared_from_this(), channel);
    opened->on_packet(std::move(packet));
    observer_->on_channel_opened(opened);
  } else if (link != nullptr) {
    // The peer waits for the acknowledgement of a close.
    if (header.kind == PacketKind::close) unacknowledged_cost_ = max_unacknowledged_cost;
    link->on_packet(std::move(packet));
  }
}

// The window.

void Connection::sample_arrival(std::size_t bytes) {
  unsampled_cost_ += bytes;
  if (unsampled_cost_ < ReceiveWindow::sample_bytes) return;
  Seconds round_trip{};
  for (const auto& stream : streams_) {
    if (!stream->is_standby) round_trip = std::max(round_trip, stream->round_trip);
  }
  if (receive_window_.on_arrival(std::exchange(unsampled_cost_, 0), round_trip, Clock::now()))
    announce_window();
}

bool Connection::age_window() {
  if (receive_window_.on_tick(held_cost_)) announce_window();
  return receive_window_.holds_memory();
}

void Connection::announce_window() {
  PacketPtr packet = pool_->make(PacketKind::window);
  packet->header.value = receive_window_.size();
  queue(std::move(packet), false);
}

// Ending.

void Connection::drain_and_end() {
  for (const auto& stream : streams_) stream->shut_down_input();
}

void Connection::abandon() {
  observer_ = nullptr;
  for (const auto& stream : streams_) stream->close();
  streams_.clear();
  if (const auto handler = std::exchange(rdma_handler_, nullptr)) handler->on_abandoned();
  resends_.clear();
  early_.clear();
  // The links of a failed communicator can keep this object alive for as long as the program runs.
  receive_window_.release();
  for (PacketQueue* queue : {&small_, &bulk_, &retained_}) queue->clear();
}

void Connection::end(const Error& cause) {
  Observer* const observer = observer_;
  if (observer == nullptr) return;
  const auto self = shared_from_this();
  abandon();
  observer->on_ended(cause);
  while (!links_.empty()) links_.begin()->second->end(cause);
}

}  // namespace troupe
