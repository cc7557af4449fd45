// The control blocks at the start of an MMIO region, the mapped memory that a job's ranks share. Each rank
// has one block of a few words, which only that rank writes and all ranks read. Through the blocks the ranks
// find each other, tell their job from an earlier one, and watch each other's heartbeats.
//
// The region still holds whatever an earlier job wrote. So each rank writes a fresh random number (its
// nonce), and then "echoes": it publishes a digest of all the nonces that it sees. A peer whose digest equals
// this rank's has read this rank's fresh nonce, so that peer is running now, and its block is not a leftover.
#pragma once

#include <optional>
#include <vector>

#include "messages/clock.hpp"
#include "transport/mmio/region.hpp"

namespace troupe::mmio {

/// Writes this rank's control block, and reads those of the other ranks.
class ControlBlock {
 public:
  /// Writes a fresh random nonce to the block. Throws if another process on this machine already holds this
  /// rank. `region` must outlive this object. `peer_timeout` is how long a rank's heartbeat may stand still
  /// before the rank counts as failed.
  ControlBlock(Region& region, Seconds peer_timeout);
  ControlBlock(const ControlBlock&) = delete;
  ControlBlock& operator=(const ControlBlock&) = delete;
  /// Clears the nonce, so that the other ranks see at once that this rank has left.
  ~ControlBlock();

  [[nodiscard]] const Region& region() const { return region_; }

  // Rendezvous. Each rank calls `echo` until `echoes` is true of all ranks, resets its doorbells (the
  // counters with which it announces data in the region's ring buffers), and calls `mark_ready`. It may read
  // a peer's doorbells once `is_ready` is true of that peer; until then they hold an earlier job's counts.

  /// Reads the nonces of all ranks, and publishes their digest in this rank's block.
  void echo();
  /// Whether `rank` has published the same digest as this rank's last `echo`.
  [[nodiscard]] bool echoes(int rank) const;
  /// The digest. Once all ranks agree on it, it identifies the job.
  [[nodiscard]] std::uint64_t token() const { return token_; }
  /// Announces that this rank has reset its doorbells, so that peers may start to read them.
  void mark_ready();
  [[nodiscard]] bool is_ready(int rank) const { return load(rank, Word::ready_mark) == ready_mark(); }
  /// Throws a mismatch error if `rank` is running with another protocol version, job size or slot size.
  void check_compatible(int rank) const;

  // Liveness.

  /// Advances this rank's heartbeat and reads the others'. Returns false, and does nothing, if the last beat
  /// was only a few milliseconds ago. Throws if another process has taken this rank's block, or if another
  /// job has taken the region.
  bool beat();
  /// Whether the heartbeat of `rank` has changed since this object was created, as of the last `beat`.
  [[nodiscard]] bool has_appeared(int rank) const { return peers_[rank].has_appeared; }
  /// Returns an error if `rank` has left, or has been silent for the peer timeout.
  [[nodiscard]] std::optional<Error> failure_of(int rank) const;
  /// Throws if another job has taken over the region. Every job has a rank 0, so this checks that rank's
  /// ready mark. It costs one load, so it can precede every batch of writes.
  void require_region() const;

 private:
  /// The 32-bit words of a block, in order. A 64-bit value takes two.
  enum class Word : std::uint8_t {
    protocol,
    size,
    slot_bytes,
    nonce,
    nonce_high,
    heartbeat,
    echo,
    echo_high,
    ready_mark,
  };

  struct PeerState {
    std::uint32_t heartbeat = 0;
    bool has_appeared = false;
    /// How long the heartbeat has stood still, not counting time for which this process was itself paused.
    Seconds silence{0};
  };

  /// The value that `mark_ready` writes. It comes from the token, so that an earlier job's mark does not
  /// match, and is never 0, which means "not ready".
  [[nodiscard]] std::uint32_t ready_mark() const { return static_cast<std::uint32_t>(token_ >> 32) | 1; }
  [[nodiscard]] std::uint32_t load(int rank, Word word) const;
  /// Reads a 64-bit value as two words. A torn read is harmless, because the value is only compared with an
  /// expected one.
  [[nodiscard]] std::uint64_t load_pair(int rank, Word low) const;
  void store(Word word, std::uint32_t value);
  void store_pair(Word low, std::uint64_t value);

  Region& region_;
  Seconds peer_timeout_;
  /// Holds a file lock on this rank's block. It is opened separately from the mapped file, because a forked
  /// child inherits the mapping and would keep the lock alive through it.
  FileDescriptor lock_;
  CloseOnFork close_on_fork_{lock_.get()};
  std::uint64_t nonce_;
  std::uint64_t token_ = 0;
  bool ready_ = false;
  std::uint32_t beats_ = 0;
  Clock::time_point last_beat_ = Clock::now();
  /// Each rank's nonce, as of the last `echo`.
  std::vector<std::uint64_t> nonces_;
  std::vector<PeerState> peers_;
};

}  // namespace troupe::mmio
