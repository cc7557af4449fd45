#include "transport/connection/packet_stream.hpp"

#include <fmt/core.h>

#include <cstring>

namespace troupe {

void PacketStream::start(PacketPool& pool, Handler& handler) {
  pool_ = &pool;
  handler_ = &handler;
  on_started();
}

void PacketStream::close() {
  handler_ = nullptr;
  queue_.clear();
  incoming_.reset();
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

void PacketStream::on_written(std::size_t bytes) {
  written_ += bytes;
  auto unfinished = queue_.begin();
  for (; unfinished != queue_.end(); ++unfinished) {
    const std::size_t size = sizeof(PacketHeader) + body_bytes(unfinished->packet->header);
    if (written_ < size) break;
    written_ -= size;
    unfinished->packet->is_pinned = false;
  }
  queue_.erase(queue_.begin(), unfinished);
}

// Reading.

std::span<std::byte> PacketStream::read_target() {
  const std::span<std::byte> whole = incoming_ ? std::span(incoming_->body(), header_.bytes())
                                               : std::as_writable_bytes(std::span(&header_, 1));
  return whole.subspan(received_);
}

void PacketStream::copy_received(std::span<const std::byte> bytes) {
  while (!bytes.empty() && handler_ != nullptr) {
    const std::span<std::byte> target = read_target();
    const std::size_t count = std::min(bytes.size(), target.size());
    std::memcpy(target.data(), bytes.data(), count);
    bytes = bytes.subspan(count);
    on_received(count);
  }
}

void PacketStream::on_received(std::size_t bytes) {
  received_ += bytes;
  if (!incoming_ && received_ == sizeof header_) begin_body();
  if (!incoming_ || received_ < body_bytes(header_)) return;
  received_ = 0;
  handler_->on_packet(*this, std::move(incoming_));
}

void PacketStream::begin_body() {
  if (header_.kind > PacketKind::pong || header_.bytes() > PacketPool::max_body_bytes ||
      (header_.written_by != 0 && !has_place_at_peer(header_.kind))) {
    throw Error(ErrorCode::protocol, fmt::format("a packet of kind {} claims {} bytes",
                                                 static_cast<int>(header_.kind), header_.bytes()));
  }
  incoming_ = pool_->make(header_.kind, body_bytes(header_));
  incoming_->header = header_;
  incoming_->has_landed = is_direct(header_);
  received_ = 0;
  if (header_.kind == PacketKind::frame) incoming_->external = handler_->place_for(header_);
  if (header_.descriptors > 0) incoming_->incoming_files = take_descriptors();
}

std::vector<FileDescriptor> PacketStream::take_descriptors() {
  throw Error(ErrorCode::protocol, "a packet came without its descriptors");
}

void PacketStream::stop_placing() {
  if (incoming_) incoming_->internalise(received_);
}

}  // namespace troupe
