#include "transport/mmio/control_block.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "messages/protocol.hpp"
#include "platform/hash/checksum.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe::mmio {
namespace {

using namespace std::chrono_literals;

constexpr auto beat_interval = 5ms;
// The most silence that one beat may add to a peer's count. A longer gap means that this rank was paused,
// perhaps with its whole machine, which is not the peer's fault.
constexpr auto max_silence_step = 50ms;

std::uint64_t fresh_nonce() { return random_number() | 1; }

// Detects a second process with the same rank on this machine. If the file system has no locks, the duplicate
// is detected by its nonce instead, as one on another machine is.
void lock_control_block(const FileDescriptor& file, const Region& region) {
  struct flock range{};
  range.l_type = F_WRLCK;
  range.l_start = static_cast<off_t>(Layout::control_block(region.rank()));
  range.l_len = 1;
  // The previous holder may still be exiting: a killed process, or a thread that is running a continuation.
  for (int attempt = 0; attempt < 100; ++attempt) {
    if (fcntl(file.get(), F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES)) return;
    std::this_thread::sleep_for(10ms);
  }
  throw Error(ErrorCode::invalid_argument,
              fmt::format("rank {} is in {} already. A region serves one job at a time, and each rank once",
                          region.rank(), region.path()),
              {region.rank()});
}

}  // namespace

ControlBlock::ControlBlock(Region& region, Seconds peer_timeout)
    : region_(region),
      peer_timeout_(peer_timeout),
      lock_(open_region(region.path())),
      nonce_(fresh_nonce()),
      nonces_(region.layout().ranks()),
      peers_(region.layout().ranks()) {
  lock_control_block(lock_, region_);
  // Clear the ready mark before the first echo, so that a rank that has echoed never shows an earlier job's
  // mark.
  store(Word::ready_mark, 0);
  store(Word::protocol, protocol_version);
  store(Word::size, region_.layout().ranks());
  store(Word::slot_bytes, region_.layout().slot_bytes());
  store_pair(Word::nonce, nonce_);
  for (int rank = 0; rank < std::ssize(peers_); ++rank) peers_[rank].heartbeat = load(rank, Word::heartbeat);
  beats_ = peers_[region_.rank()].heartbeat;
}

ControlBlock::~ControlBlock() {
  if (load_pair(region_.rank(), Word::nonce) == nonce_) store_pair(Word::nonce, 0);
}

std::uint32_t ControlBlock::load(int rank, Word word) const {
  return region_.load(Layout::control_block(rank) + static_cast<std::size_t>(word) * sizeof(std::uint32_t));
}

std::uint64_t ControlBlock::load_pair(int rank, Word low) const {
  return load(rank, low) | std::uint64_t{load(rank, static_cast<Word>(static_cast<int>(low) + 1))} << 32;
}

void ControlBlock::store(Word word, std::uint32_t value) {
  region_.store(Layout::control_block(region_.rank()) + static_cast<std::size_t>(word) * sizeof value, value);
}

void ControlBlock::store_pair(Word low, std::uint64_t value) {
  store(low, static_cast<std::uint32_t>(value));
  store(static_cast<Word>(static_cast<int>(low) + 1), static_cast<std::uint32_t>(value >> 32));
}

void ControlBlock::echo() {
  for (int rank = 0; rank < std::ssize(nonces_); ++rank)
    nonces_[rank] = rank == region_.rank() ? nonce_ : load_pair(rank, Word::nonce);
  // The digest also covers the layout. Ranks with different layouts therefore never agree, and never write
  // outside their control blocks.
  const std::array<std::uint64_t, 3> shape{protocol_version, nonces_.size(), region_.layout().slot_bytes()};
  const std::uint64_t digest =
      checksum(std::as_bytes(std::span(nonces_)), checksum(std::as_bytes(std::span(shape))));
  if (std::exchange(token_, digest) != digest) store_pair(Word::echo, digest);
}

bool ControlBlock::echoes(int rank) const { return load_pair(rank, Word::echo) == token_; }

void ControlBlock::mark_ready() {
  store(Word::ready_mark, ready_mark());
  ready_ = true;
  for (PeerState& peer : peers_) peer.silence = {};
}

void ControlBlock::check_compatible(int rank) const {
  if (!has_appeared(rank) || load_pair(rank, Word::nonce) == 0) return;
  const int self = region_.rank();
  const auto require = [&](std::string_view field, Word word, std::uint32_t own) {
    const std::uint32_t found = load(rank, word);
    if (found == own) return;
    throw Error(ErrorCode::mismatch,
                fmt::format("ranks in {} disagree on {}: rank {} has {}, rank {} has {}", region_.path(),
                            field, self, own, rank, found),
                {std::min(self, rank), std::max(self, rank)});
  };
  if (const std::uint32_t version = load(rank, Word::protocol); version != protocol_version) {
    const Error cause =
        protocol_mismatch(fmt::format("rank {}", rank), version, fmt::format("rank {}", self));
    throw Error(cause.code(), cause.what(), {std::min(self, rank), std::max(self, rank)});
  }
  require("the size of the job", Word::size, region_.layout().ranks());
  require("the bytes in a slot, which follow from the region's size", Word::slot_bytes,
          region_.layout().slot_bytes());
}

bool ControlBlock::beat() {
  const Clock::time_point now = Clock::now();
  if (now - last_beat_ < beat_interval) return false;
  const Seconds step = std::min<Seconds>(now - std::exchange(last_beat_, now), max_silence_step);
  if (ready_) require_region();
  if (load_pair(region_.rank(), Word::nonce) != nonce_) {
    throw Error(
        ErrorCode::peer_lost,
        fmt::format("another process has taken rank {}'s place in {}", region_.rank(), region_.path()),
        {region_.rank()});
  }
  store(Word::heartbeat, ++beats_);
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    PeerState& peer = peers_[rank];
    const std::uint32_t heartbeat = load(rank, Word::heartbeat);
    const bool moved = std::exchange(peer.heartbeat, heartbeat) != heartbeat;
    peer.has_appeared = peer.has_appeared || moved;
    peer.silence = moved ? Seconds{0} : peer.silence + step;
  }
  return true;
}

std::optional<Error> ControlBlock::failure_of(int rank) const {
  if (load_pair(rank, Word::nonce) != nonces_[rank])
    return Error(ErrorCode::peer_lost, "it has left the region");
  if (peers_[rank].silence < peer_timeout_) return std::nullopt;
  return Error(ErrorCode::peer_silent,
               fmt::format("it is dead or frozen: its heartbeat has stood still for {} s, the "
                           "TROUPE_PEER_TIMEOUT",
                           peer_timeout_.count()));
}

// Every job has a rank 0, so its ready mark shows which job last met in the region.
void ControlBlock::require_region() const {
  const std::uint32_t found = load(0, Word::ready_mark);
  if (found == 0 || found == ready_mark()) return;
  throw Error(ErrorCode::peer_lost, fmt::format("another job has taken {}", region_.path()));
}

}  // namespace troupe::mmio
