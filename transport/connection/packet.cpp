#include "transport/connection/packet.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

namespace troupe {
namespace {

constexpr std::size_t packet_alignment = 64;
// A Packet is placed this far into its block, so that its room starts on a cache line.
constexpr std::size_t packet_offset =
    (packet_alignment - sizeof(Packet) % packet_alignment) % packet_alignment;
constexpr std::size_t min_packet_capacity = 128;
constexpr std::size_t max_free_packet_bytes = 8U << 20;

std::size_t block_bytes(std::size_t capacity) { return packet_offset + sizeof(Packet) + capacity; }

void destroy_packet(Packet* packet) {
  packet->~Packet();
  ::operator delete(reinterpret_cast<std::byte*>(packet) - packet_offset, std::align_val_t{packet_alignment});
}

}  // namespace

void Packet::internalise(std::size_t bytes) {
  if (external != nullptr) std::memcpy(room(), std::exchange(external, nullptr), bytes);
}

void ReturnToPool::operator()(Packet* packet) const {
  PacketPool& pool = *packet->pool;
  if (pool.free_bytes_ >= max_free_packet_bytes) return destroy_packet(packet);
  packet->source.reset();
  packet->outgoing_files.clear();
  packet->incoming_files.clear();
  pool.free_bytes_ += block_bytes(packet->capacity);
  packet->next = std::exchange(pool.free_.at(std::countr_zero(packet->capacity)), packet);
}

PacketPool::~PacketPool() {
  for (Packet*& first : free_) {
    while (first != nullptr) destroy_packet(std::exchange(first, first->next));
  }
}

void PacketPool::make_room() {
  for (Packet*& first : free_) {
    while (first != nullptr && free_bytes_ >= max_free_packet_bytes) {
      free_bytes_ -= block_bytes(first->capacity);
      destroy_packet(std::exchange(first, first->next));
    }
  }
}

PacketPtr PacketPool::make(PacketKind kind, std::size_t body_bytes) {
  const std::size_t capacity = std::bit_ceil(std::max(body_bytes, min_packet_capacity));
  Packet*& first = free_.at(std::countr_zero(capacity));
  Packet* packet = first;
  if (packet != nullptr) {
    first = packet->next;
    free_bytes_ -= block_bytes(capacity);
    packet->external = nullptr;
    packet->is_pinned = false;
  } else {
    make_room();
    void* const block = ::operator new(block_bytes(capacity), std::align_val_t{packet_alignment});
    packet = new (static_cast<std::byte*>(block) + packet_offset) Packet{.pool = this, .capacity = capacity};
  }
  packet->header = {.kind = kind};
  packet->header.frame.bytes = static_cast<std::uint32_t>(body_bytes);
  return PacketPtr(packet);
}

PacketPtr PacketPool::make(PacketKind kind, std::string_view body) {
  PacketPtr packet = make(kind, body.size());
  std::ranges::copy(std::as_bytes(std::span(body)), packet->room());
  return packet;
}

}  // namespace troupe
