// A rank's words at the front of the region, and what it reads in the others': who is there, in which job,
// and whether it still runs.
#pragma once

#include <optional>
#include <vector>

#include "messages/clock.hpp"
#include "transport/mmio/region.hpp"

namespace troupe::mmio {

class ControlBlock {
 public:
  /// Puts a fresh nonce on the desk. Throws if a process on this machine has the rank already.
  ControlBlock(Region& region, Seconds peer_timeout);
  ControlBlock(const ControlBlock&) = delete;
  ControlBlock& operator=(const ControlBlock&) = delete;
  /// Takes the nonce away, which tells the others at once.
  ~ControlBlock();

  [[nodiscard]] const Region& region() const { return region_; }

  // Meeting.

  /// Reads all nonces, and answers with their digest.
  void echo();
  /// That rank has read the same nonces. One of them is this rank's, so its answer is no leftover.
  [[nodiscard]] bool echoes(int rank) const;
  /// Once all ranks echo, this names the job.
  [[nodiscard]] std::uint64_t token() const { return token_; }
  /// Says that this rank's doorbells are reset.
  void mark_ready();
  [[nodiscard]] bool is_ready(int rank) const { return load(rank, Word::seat) == seat(); }
  /// Throws a mismatch if that rank is running, and lays the region out otherwise.
  void check_compatible(int rank) const;

  // Liveness.

  /// Advances this rank's heartbeat and reads the others', unless it has just done so; then it gives false.
  /// Throws if the desk or the region is no longer this rank's.
  bool beat();
  /// Its heartbeat has moved since this rank came.
  [[nodiscard]] bool has_appeared(int rank) const { return others_[rank].has_appeared; }
  /// Why that rank is no longer in the job, if it is not.
  [[nodiscard]] std::optional<Error> failure_of(int rank) const;
  /// Throws if another job has met in the region. One load, so it can go before every batch of writes.
  void require_region() const;

 private:
  enum class Word : std::uint8_t {
    protocol,
    size,
    slot_bytes,
    nonce,
    nonce_high,
    heartbeat,
    echo,
    echo_high,
    seat,
  };

  struct Other {
    std::uint32_t heartbeat = 0;
    bool has_appeared = false;
    Seconds silence{0};
  };

  [[nodiscard]] std::uint32_t seat() const { return static_cast<std::uint32_t>(token_ >> 32) | 1; }
  [[nodiscard]] std::uint32_t load(int rank, Word word) const;
  /// It may be torn, and then equals nothing that it is compared with.
  [[nodiscard]] std::uint64_t load_pair(int rank, Word low) const;
  void store(Word word, std::uint32_t value);
  void store_pair(Word low, std::uint64_t value);

  Region& region_;
  Seconds peer_timeout_;
  /// Opened apart from the mapping, through which a forked child would keep the lock alive.
  FileDescriptor lock_;
  CloseOnFork hidden_{lock_.get()};
  std::uint64_t nonce_;
  std::uint64_t token_ = 0;
  bool seated_ = false;
  std::uint32_t beats_ = 0;
  Clock::time_point last_beat_ = Clock::now();
  std::vector<std::uint64_t> nonces_;
  std::vector<Other> others_;
};

}  // namespace troupe::mmio
