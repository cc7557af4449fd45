// The calls that every rank of a simulated communicator makes, their data, and their right results.
#pragma once

#include <coroutine>
#include <span>

#include "algorithms/group.hpp"
#include "transport/sim/simulator.hpp"

namespace troupe::sim {

using Element = std::uint32_t;

/// What a script may have besides collectives.
struct ScriptFeatures {
  bool messages = false;
  bool windows = false;
  bool splits = false;
};

struct ScriptedCall {
  /// `send` passes a message `root` ranks on, and `put` a part of the window; `get` reads one from there.
  /// `recv` posts a receive that nothing matches, and withdraws it.
  CallKind kind = CallKind::barrier;
  std::size_t count = 0;
  int root = 0;
  std::uint32_t plan = 0;
  bool in_place = false;
  bool in_window = false;
  bool is_tile = false;
  /// For all calls in flight, before the next line.
  bool waits = true;
  /// Of its room in the window, in elements.
  std::size_t offset = 0;
  /// Its data follow from this.
  std::uint64_t salt = 0;
};

/// It begins and ends with a barrier.
struct Script {
  static Script generate(std::uint64_t key, const Group& group, ScriptFeatures features);
  /// An all-reduce, and then so many barriers.
  static Script plain(std::uint64_t key, const Group& group, int barriers);

  std::vector<ScriptedCall> calls;
  std::size_t window_elements = 0;
};

/// A call, which checks its own result. Once it has finished its buffers are overwritten, as a caller may do.
class CheckedCall final : public Call {
 public:
  explicit CheckedCall(Process& process) : process_(process) {}

  /// `window` is the rank's own, or null.
  void prepare(const ScriptedCall& line, CallKind part, int rank, int ranks, Element* window);
  void finish() noexcept override;
  /// At the end of a run.
  void check_at_end() const;
  [[nodiscard]] std::string title() const;

  [[nodiscard]] bool await_ready() const { return done_; }
  void await_suspend(std::coroutine_handle<> waiter) { waiter_ = waiter; }
  [[nodiscard]] bool await_resume() const { return !error; }

  std::function<void(const CheckedCall&)> on_finish;

 private:
  void prepare_collective(const ScriptedCall& line, int rank, int ranks, Element* window);
  void lay_out(const std::vector<Element>& data, Element* place, bool in_place);

  Process& process_;
  std::vector<Element> memory_;
  std::span<Element> in_;
  std::span<Element> out_;
  std::vector<Element> expected_;
  int source_ = -1;
  bool done_ = false;
  std::coroutine_handle<> waiter_;
};

/// Writes what peers will get.
void fill_window(const Script& script, int rank, Element* window);

}  // namespace troupe::sim
