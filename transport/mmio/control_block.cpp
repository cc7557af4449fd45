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
// A longer gap between two beats is this rank's own pause, perhaps with its whole machine, and blames nobody.
constexpr auto longest_step = 50ms;

std::uint64_t fresh_nonce() {
  std::uint64_t nonce = 0;
  std::memcpy(&nonce, random_digest().data(), sizeof nonce);
  return nonce | 1;
}

// Where the file system has no locks, a duplicate is found as one on another machine is: by its nonce.
void lock_control_block(const FileDescriptor& file, const Region& region) {
  struct flock range{};
  range.l_type = F_WRLCK;
  range.l_start = static_cast<off_t>(Layout::control_block(region.rank()));
  range.l_len = 1;
  // The rank's last holder may still be on its way out: a killed process, or a continuation's thread.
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
      others_(region.layout().ranks()) {
  lock_control_block(lock_, region_);
  // Before any echo, so that a rank which has echoed shows no seat of an earlier job.
  store(Word::seat, 0);
  store(Word::protocol, protocol_version);
  store(Word::size, region_.layout().ranks());
  store(Word::slot_bytes, region_.layout().slot_bytes());
  store_pair(Word::nonce, nonce_);
  for (int rank = 0; rank < std::ssize(others_); ++rank)
    others_[rank].heartbeat = load(rank, Word::heartbeat);
  beats_ = others_[region_.rank()].heartbeat;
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
  // Ranks that lay the region out differently never agree, and so never write outside their desks.
  const std::array<std::uint64_t, 3> shape{protocol_version, nonces_.size(), region_.layout().slot_bytes()};
  const std::uint64_t digest =
      checksum(std::as_bytes(std::span(nonces_)), checksum(std::as_bytes(std::span(shape))));
  if (std::exchange(token_, digest) != digest) store_pair(Word::echo, digest);
}

bool ControlBlock::echoes(int rank) const { return load_pair(rank, Word::echo) == token_; }

void ControlBlock::mark_ready() {
  store(Word::seat, seat());
  seated_ = true;
  for (Other& other : others_) other.silence = {};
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
  const Seconds step = std::min<Seconds>(now - std::exchange(last_beat_, now), longest_step);
  if (seated_) require_region();
  if (load_pair(region_.rank(), Word::nonce) != nonce_) {
    throw Error(
        ErrorCode::peer_lost,
        fmt::format("another process has taken rank {}'s place in {}", region_.rank(), region_.path()),
        {region_.rank()});
  }
  store(Word::heartbeat, ++beats_);
  for (int rank = 0; rank < std::ssize(others_); ++rank) {
    Other& other = others_[rank];
    const std::uint32_t heartbeat = load(rank, Word::heartbeat);
    const bool moved = std::exchange(other.heartbeat, heartbeat) != heartbeat;
    other.has_appeared = other.has_appeared || moved;
    other.silence = moved ? Seconds{0} : other.silence + step;
  }
  return true;
}

std::optional<Error> ControlBlock::failure_of(int rank) const {
  if (load_pair(rank, Word::nonce) != nonces_[rank])
    return Error(ErrorCode::peer_lost, "it has left the region");
  if (others_[rank].silence < peer_timeout_) return std::nullopt;
  return Error(ErrorCode::peer_silent,
               fmt::format("it is dead or frozen: its heartbeat has stood still for {} s, the "
                           "TROUPE_PEER_TIMEOUT",
                           peer_timeout_.count()));
}

// Every job has a rank 0.
void ControlBlock::require_region() const {
  const std::uint32_t found = load(0, Word::seat);
  if (found == 0 || found == seat()) return;
  throw Error(ErrorCode::peer_lost, fmt::format("another job has taken {}", region_.path()));
}

}  // namespace troupe::mmio
