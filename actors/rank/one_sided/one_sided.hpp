// A rank's puts, gets, signals and waits. Those to one peer take effect in the order of their calls.
// Each goes the shortest way there is: a copy in shared memory, RDMA, or frames that the peer's rank serves.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "actors/rank/one_sided/window_registry.hpp"
#include "actors/rank/pending_calls.hpp"

namespace troupe {

/// What its functions throw fails the communicator.
class OneSided {
 public:
  OneSided(Ports& ports, WindowRegistry& windows) : ports_(ports), windows_(windows) {}

  [[nodiscard]] bool idle() const { return pending_.empty(); }
  /// A port whose peer has yet to be told that its put has landed, or null.
  [[nodiscard]] const Port* creditor() const;

  [[nodiscard]] bool gave_up_a_wait() const { return gave_up_a_wait_; }

  void start(Call& call);
  /// Withdraws one wait or, given null, all of them.
  void cancel(const Call* call);
  void forget(std::uint64_t window);
  /// The port has news: a frame, credit, word of a window, or its end.
  [[gnu::noinline]] void hear_from(Port& port);
  void hear(Port& port, const Copied& message);
  void tick(Clock::time_point now);
  void list(const CallVisitor& visit) const;
  /// Hands over every unfinished call, and forgets it.
  void surrender(const std::function<void(Call&)>& take);

 private:
  static constexpr std::size_t most_in_flight = 64;

  /// Calls that go the same way keep their order by themselves, so only they are in flight together.
  enum class Way : std::uint8_t { write, read, store, fetch };

  /// The answer to a peer's store or fetch.
  struct Answer {
    FrameKind kind;
    WindowRegistry::Own window{};
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };

  /// Of one window and number.
  struct Signals {
    std::uint64_t unclaimed = 0;
    std::deque<Call*> waits;
  };

  struct Partner {
    Port& port;
    std::size_t slot_bytes;
    std::deque<Call*> queued{};
    std::deque<Call*> in_flight{};
    Way way = Way::write;
    /// Of the first of `queued`, and of `in_flight`.
    std::size_t stored = 0;
    std::size_t fetched = 0;
    std::uint64_t copies = 0;
    std::deque<Answer> answers{};
    std::map<std::pair<std::uint64_t, int>, Signals> signals{};
  };

  Partner& partner(int rank);
  void finish(Call& call, std::optional<Error> error = std::nullopt);
  void finish_oldest(Partner& with, std::optional<Error> error = std::nullopt);
  void fail_calls(Partner& other, const Error& cause);
  static void clear_queues(Partner& other);

  // In one_sided_requests.cpp: this rank's own calls.
  void write(Partner& to);
  bool issue(Partner& to, Call& call);
  bool transfer(Partner& to, Call& call);
  static bool copy_mapped(const Call& call, const WindowMemory& theirs);
  static bool store(Partner& to, const Call& call);
  void take_answer(Partner& from, const Frame& frame);

  // In one_sided_answers.cpp: the peers' calls.
  void serve(Partner& from, const Frame& frame);
  void take_signal(Partner& from, const Signature& signal);
  static void answer(Partner& to);

  Ports& ports_;
  WindowRegistry& windows_;
  PendingCalls pending_;
  bool gave_up_a_wait_ = false;
  std::map<int, Partner> partners_;
};

}  // namespace troupe
