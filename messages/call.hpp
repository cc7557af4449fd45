// A caller's request, and the other messages that a rank actor takes from outside.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <troupe/error.hpp>
#include <troupe/options.hpp>
#include <vector>

#include "messages/clock.hpp"
#include "messages/signature.hpp"
#include "messages/stopwatch.hpp"

namespace troupe {

/// One of a call's buffers, which a plan sees as numbered blocks.
struct Buffer {
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  /// Each block's place in elements; null where blocks are equal and lie end to end.
  const std::size_t* counts = nullptr;
  const std::size_t* offsets = nullptr;
  /// Holds this rank's block alone.
  bool single = false;
};

/// Owned by the caller's future, and lent to the rank actor until `finish`.
class Call {
 public:
  Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// The last touch: the call may be gone as soon as this is entered.
  virtual void finish() noexcept = 0;

  void fail(const Error& cause) {
    error = cause;
    finish();
  }

  /// Starts the call's clock on first use, so that a quick call never reads the time.
  Seconds waited(Clock::time_point now) { return stopwatch_.elapsed(now); }

  /// `plan` is a forced algorithm or 0. The rank fills in `call` and the rest of `plan`. In a one-sided call,
  /// `call` is the window, `count` the offset in bytes, and `root` the signal.
  Signature signature;
  /// Elements in the vector, or in the largest part.
  std::size_t count = 0;
  Buffer input;
  Buffer output;
  /// The other end of a send or receive. A finished receive has its message's source here, and size in
  /// `count`.
  int peer = 0;
  /// For a split or a shrink, the id of the communicator that it makes.
  std::uint64_t new_communicator = 0;
  Seconds timeout = never;
  std::optional<Error> error;
  /// The error is the whole communicator's.
  bool fatal = false;
  /// Links for the rank's lists of unfinished calls.
  Call* next = nullptr;
  Call* previous = nullptr;

 protected:
  ~Call() = default;

 private:
  Stopwatch stopwatch_;
};

/// `members` has the job rank of each rank. `call` finishes when the control links are open.
struct Join {
  Call* call = nullptr;
  std::vector<int> members;
  /// The rank will leave if the join fails.
  bool leaves_on_failure = true;
};

struct Start {
  Call* call = nullptr;
};

/// Withdraws a receive or a wait that is still unmatched. The call may have finished, so the pointer is only
/// compared.
struct Cancel {
  const Call* call = nullptr;
};

/// Lets a tile's call go, which was held since it started. The pointer is only compared.
struct CommitTile {
  const Call* call = nullptr;
};

class WindowMemory;

struct AddWindow {
  std::shared_ptr<WindowMemory> window;
};

struct RemoveWindow {
  std::uint64_t window = 0;
};

struct Abort {
  Error cause;
};

/// Finishes the calls under way, then says goodbye. `call` finishes when the rank has closed.
struct Leave {
  enum class Mode : std::uint8_t {
    plain,
    confirm,  // the peers first confirm that they agree with this rank's calls
    no_wait,  // `call` finishes at once if others are still under way
  };

  Call* call = nullptr;
  Mode mode = Mode::plain;
};

struct ShrinkDecision;

/// `call` finishes when the survivors have agreed. Its `new_communicator` is the id of the communicator that
/// they will join.
struct Shrink {
  Call* call = nullptr;
  bool allow_minority = false;
  ShrinkDecision* decision = nullptr;
};

struct Tick {};

/// Time for a heartbeat.
struct HeartbeatDue {};

}  // namespace troupe
