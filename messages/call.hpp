// The messages that a rank actor receives from the program and from its own timers, and the Call that most of
// them carry. A rank actor (actors/rank/rank.hpp) is this process's member of one communicator. These
// messages never leave the process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <troupe/error.hpp>
#include <troupe/options.hpp>
#include <vector>

#include "messages/clock.hpp"
#include "messages/signature.hpp"
#include "messages/stopwatch.hpp"

namespace troupe {

class StridedLayout;
struct GpuCall;
struct UserOperator;

/// A call's input or output, which the caller owns. An algorithm sees it as numbered blocks, usually one for
/// each rank.
struct CallBuffer {
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  /// Each block's size and start, in elements. Both are null if the blocks are equal and contiguous.
  const std::size_t* counts = nullptr;
  const std::size_t* offsets = nullptr;
  /// Null if the buffer is contiguous. Otherwise `data` is its first item, and all sizes and offsets are
  /// those that it would have if it were packed.
  const StridedLayout* layout = nullptr;
  /// The buffer holds only this rank's block, as the input of an all-gather does.
  bool single = false;
};

/// The pointers by which a receive or a message is kept in a MatchIndex
/// (actors/rank/messages/match_index.hpp).
template <class Node>
struct MatchLinks {
  Node* next;
  Node* previous;
};

/// What the program asks for in one call. The rank actor overwrites a few fields with its results.
struct CallArguments {
  [[nodiscard]] int tag() const { return signature.tag(); }
  /// The size of what `count` and the buffers' blocks count.
  [[nodiscard]] std::size_t unit_bytes() const {
    return size_of(signature.type) * (reduces_items ? width : 1);
  }

  /// What the call is: its kind, element type, operator, root rank or tag, and so on. The caller may force an
  /// algorithm by putting its id in `signature.plan`. When a collective begins, the rank sets
  /// `signature.call` to its sequence number, and `signature.plan` to the chosen algorithm.
  Signature signature;
  /// The number of elements in the buffer or, for a call with a part for each rank, in the largest part.
  std::size_t count = 0;
  CallBuffer input;
  CallBuffer output;
  /// The other rank of a send, a receive or a one-sided call. In a receive or a probe, -1 means any rank.
  /// When one of those has finished, it has its message's source here, its size in `count`, and its tag in
  /// `signature`. If a receive truncates a message, both ends have the smaller size in `count`.
  int peer = 0;
  // The `CallOptions` of the same names, for a send or a receive.
  bool synchronous = false;
  bool truncate = false;
  bool cancellable = false;
  /// The result of a receive that has stored only a part of its message.
  bool truncated = false;
  /// The id of the communicator that the call makes, if it is a split or a Shrink. Otherwise 0.
  std::uint64_t new_communicator = 0;
  Seconds timeout = never;
  /// Set if `signature.op` is one of the two for user-defined operators.
  const UserOperator* user_operator = nullptr;
  /// The number of elements in one of the program's items, such as 2 for a complex number.
  std::uint32_t width = 1;
  /// The operator needs whole items: it is user-defined, `min_loc`, `max_loc`, or `prod` of complex numbers.
  /// `count` and the buffers' blocks then count items and not elements, so that no chunk ends inside an item.
  bool reduces_items = false;
  /// The program gave `timeout`, for this call or for its communicator, so TROUPE_TIMEOUT has no effect.
  bool timeout_is_argument = false;
  /// The buffers are in GPU memory, and the call has its place on `stream`.
  bool is_on_gpu = false;
  /// The program has cancelled this send, and the peer has been asked to drop its envelope.
  bool is_withdrawing = false;
  CudaStream stream = nullptr;
};

/// One asynchronous operation: its arguments and, when finished, its result. The caller's future owns it. The
/// rank actor uses it from the message that carries it until the actor calls `finish`.
class Call : public CallArguments {
 public:
  Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// Completes the call, successfully unless `error` is set. The call may be destroyed at once, so the actor
  /// must not touch it again.
  virtual void finish() noexcept = 0;

  /// Says that a receive has matched a message whose data has yet to come.
  virtual void on_match() noexcept {}

  void fail(const Error& cause) {
    error = cause;
    finish();
  }

  /// How long the call has waited. The count starts when the rank first asks, at a timer or on a slow path,
  /// and not when the call starts, so that a quick call never reads the clock.
  Seconds waited(Clock::time_point now) { return stopwatch_.elapsed(now); }

  std::optional<Error> error;
  /// `error` is a failure of the whole communicator, and not only of this call.
  bool fatal = false;
  /// Set from the start of a call on GPU memory until it finishes.
  std::shared_ptr<GpuCall> gpu;
  /// The pointers of the rank's intrusive lists of unfinished calls.
  Call* next = nullptr;
  Call* previous = nullptr;

  /// For a receive or a probe that has no message yet, its place among those, from 1, and its links in their
  /// index. Otherwise `posted_as` is 0.
  std::uint64_t posted_as = 0;
  MatchLinks<Call> match_links{};

 protected:
  ~Call() = default;

  /// Makes a finished call ready to be started again.
  void reset(const CallArguments& arguments) {
    static_cast<CallArguments&>(*this) = arguments;
    error.reset();
    fatal = false;
    next = nullptr;
    posted_as = 0;
    stopwatch_ = {};
  }

 private:
  Stopwatch stopwatch_;
};

/// The first message to a rank. `call` finishes when the rank has connected to its neighbours, the few ranks
/// with which it exchanges heartbeats.
struct Join {
  Call* call = nullptr;
  /// For each rank of the communicator, its rank in the whole job.
  std::vector<int> members;
  /// Whether the caller will close the rank if the join fails. If so, `call` gets the error only after a
  /// short delay, so that peers which are still connecting can learn the cause before this rank disappears.
  bool leaves_on_failure = true;
  /// What `troupe status` calls the communicator, or empty.
  std::string name{};
  /// Set if some of the members, its culprits, are known to be gone. The rank then fails at once.
  std::optional<Error> failure{};
};

/// Starts a collective, a send, a receive or a one-sided call.
struct Start {
  Call* call = nullptr;
};

/// Starts a probe or a matched probe if its message is there. Otherwise `call` finishes at once, with -1 as
/// its `peer`.
struct TryProbe {
  Call* call = nullptr;
};

/// Cancels a receive or a probe that has no message yet, a one-sided wait that has no signal yet, or a
/// `cancellable` send that has not matched. The call may have finished and been destroyed, so the rank only
/// compares the pointer.
struct Cancel {
  const Call* call = nullptr;
};

/// Lets other receives match the message that the matched probe with this claim has set aside, if it has not
/// been received.
struct ReleaseClaim {
  std::uint64_t claim = 0;
};

/// Says that the input of a tile is ready, so that the tile may run. A tile is one piece of a collective,
/// which was started as a call of its own before its input was filled. The rank only compares the pointer.
struct CommitTile {
  const Call* call = nullptr;
};

class WindowMemory;

/// Registers a window that the program has allocated: memory that peers can access directly.
struct AddWindow {
  std::shared_ptr<WindowMemory> window;
};

/// Unregisters the window with this id.
struct RemoveWindow {
  std::uint64_t window = 0;
};

/// Fails the communicator with this error.
struct Abort {
  Error cause;
};

/// Closes the rank: it cancels unmatched receives and waits, finishes its other calls, and says goodbye to
/// its peers. `call` finishes when the rank has closed.
struct Leave {
  enum class Mode : std::uint8_t {
    plain,    // wait for the calls under way, and then close
    confirm,  // first have the peers confirm that their collective calls matched this rank's
    no_wait,  // if calls are still under way, finish `call` at once and close in the background
  };

  Call* call = nullptr;
  Mode mode = Mode::plain;
};

struct ShrinkDecision;

/// Starts the agreement by which the survivors of a failure form a smaller communicator, whose id will be
/// `call->new_communicator`. On success, the rank fills in `*decision` and finishes `call`.
struct Shrink {
  Call* call = nullptr;
  /// Go on even without a majority, at the risk that both sides of a network partition do so.
  bool allow_minority = false;
  /// Receives the list of survivors. The caller owns it, and keeps it alive until `call` has finished.
  ShrinkDecision* decision = nullptr;
};

/// Starts an agreement that leaves the communicator as it is. On success, the rank fills in `*decision` and
/// finishes `call`. For a `subgroup`, it also sets `call->new_communicator`, and expects that communicator.
struct Agree {
  Call* call = nullptr;
  ShrinkDecision* decision = nullptr;
  /// This rank's argument to `agree`.
  std::uint64_t flags = 0;
  /// For a `subgroup`, its ranks in order, and its tag. The list is empty for an `agree`.
  std::vector<int> subgroup{};
  int tag = 0;
  /// For a `subgroup`, receives the error with which the new communicator starts if a rank is gone.
  std::optional<Error>* failure = nullptr;
};

/// The CUDA stream of one of the rank's calls has got further.
struct StreamProgress {};

/// The timer message that wakes the loop to look at those streams.
struct StreamPollDue {};

/// A periodic timer message, on which an actor checks its deadlines.
struct Tick {};

/// The timer message on which a rank sends its heartbeats.
struct HeartbeatDue {};

}  // namespace troupe
