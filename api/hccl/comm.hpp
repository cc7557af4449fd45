// The communicator of Troupe's implementation of HCCL, Huawei's NCCL-like C API. It is built on a
// `troupe::Communicator`. A C call does not run at once: it is "issued" to a stream, a queue of work that a
// background thread runs (stream.hpp).
#pragma once

#include <future>
#include <optional>
#include <set>
#include <troupe/communicator.hpp>

#include "settings.hpp"
#include "stream.hpp"

namespace troupe::hccl {

/// The tags of the Troupe messages that this library sends. HCCL's API has no tags, so these cannot collide
/// with a program's.
namespace tag {
inline constexpr int data = 0;              // the payload of HcclSend
inline constexpr int ready_to_receive = 1;  // tells a sender that the peer has reached HcclRecv
inline constexpr int probe = 2;             // a rank's message to itself, to detect a failure
inline constexpr int request = 3;           // asks a peer to read or write its memory
// Each constant after `range` is the first of a block of `range` tags.
inline constexpr int range = 1 << 28;
inline constexpr int sub_communicators = 1 * range;  // for creating sub-communicators
inline constexpr int transfers = 2 * range;  // for the data and the replies of remote reads and writes
inline constexpr int channels = 3 * range;   // for the notifications of one-sided channels
}  // namespace tag

/// Identifies a series of calls that ranks match by their order: a communicator's collectives, its sends to
/// one peer, or its receives from one peer.
struct Sequence {
  enum class Kind { collectives, sends, receives };

  auto operator<=>(const Sequence&) const = default;

  Kind kind = Kind::collectives;
  /// Unused for collectives.
  int peer = 0;
};

/// Makes the calls of one sequence start in the order in which the program issued them. Without this, two
/// all-reduces on two streams could start as A, B on one rank and as B, A on another, and be matched wrongly.
/// Only the starts are ordered, so the calls may still overlap. Each call creates one of these when it is
/// issued, and its stream later calls `run_in_order`.
class StartOrder {
 public:
  /// For each sequence, a future that is ready when its most recently issued call has started.
  using Latest = std::map<Sequence, std::shared_future<void>>;

  /// Makes this call the latest of each of `sequences`, and remembers the previous call of each, to wait for.
  /// A batch of sends and receives belongs to several sequences. The caller must hold the lock that guards
  /// `latest`.
  StartOrder(Latest& latest, const std::set<Sequence>& sequences) {
    const std::shared_future<void> own = started_.get_future();
    for (const Sequence& sequence : sequences) previous_.push_back(std::exchange(latest[sequence], own));
  }

  /// Waits until the previous call of each sequence has started, and then runs `start`.
  template <class Start>
  auto run_in_order(const Start& start) {
    for (const std::shared_future<void>& previous : previous_) {
      if (previous.valid()) previous.wait();
    }
    // Destroying the promise releases the next call, whether `start` returns or throws.
    const std::promise<void> release_next = std::move(started_);
    return start();
  }

 private:
  std::promise<void> started_;
  std::vector<std::shared_future<void>> previous_;
};

struct Resources;

/// The object behind an HcclComm handle. Work that is queued on a stream holds a reference to it.
class Comm {
 public:
  /// Wraps a communicator that has been joined, and returns its new handle. `device` is the rank's device
  /// number, which is only a label, since all memory is host memory.
  static HcclComm adopt(Communicator world, Settings settings, int device);
  /// Throws if `comm` is not a live handle.
  static std::shared_ptr<Comm> find(HcclComm comm);
  /// Invalidates the handle, waits for the queued work that refers to it, and leaves the communicator.
  static void destroy(HcclComm comm);

  [[nodiscard]] HcclComm handle() const { return as_pointer(handle_); }
  /// Returns `value`, or throws if it is not a rank. `name` is the argument's name in the message.
  [[nodiscard]] int checked_rank(const char* name, std::uint32_t value) const;
  /// Reserves a call's place in `sequences`, by default among the collectives. Call it when the call is
  /// issued.
  std::shared_ptr<StartOrder> next_start_order(const std::set<Sequence>& sequences = {Sequence()});

  /// If the communicator has failed, throws the cause.
  void check();

  /// Runs work that other ranks depend on. If the work throws, they cannot continue either, so the
  /// communicator is aborted. `call` names the C function in the error.
  template <class Work>
  auto run_or_fail(const char* call, const Work& work) {
    check();
    try {
      return work();
    } catch (...) {
      fail(call);
    }
  }

  /// Fails the communicator because a stream, which had stopped after an earlier failure, skipped `call`.
  /// Otherwise the other ranks would wait for that call, or match it with this rank's next.
  void fail_skipped(const char* call) noexcept;

  /// Returns the state for direct access to other ranks' memory (resources.hpp), which is created on first
  /// use.
  Resources& resources();

  /// Carries all of this communicator's traffic.
  Communicator world;
  const Settings settings;
  const int rank;
  const int size;
  const int device;

 private:
  Comm(Communicator joined, Settings chosen, int own_device);
  /// Call it in a catch block. Stores the exception unless `failure_` is set, aborts `world`, and throws
  /// `failure_`.
  [[noreturn]] void fail(const char* call);

  const std::uint64_t handle_ = new_handle();
  /// Becomes ready when the last shared pointer to this object is gone. Those pointers do not delete the
  /// object: `destroy` waits for this future and then does so, on the program's thread.
  std::future<void> unused_;
  /// Guards the three fields below.
  std::mutex mutex_;
  std::optional<HcclError> failure_;
  StartOrder::Latest latest_starts_;
  std::shared_ptr<Resources> resources_;
};

}  // namespace troupe::hccl
