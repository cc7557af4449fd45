// The one executor: runs a scheduled plan on a call's buffers, as far as frames and credits allow.
#pragma once

#include <vector>

#include "actors/rank/collectives/zero_copy.hpp"
#include "platform/os/memory.hpp"

namespace troupe {

class Executor {
 public:
  Executor(Ports& ports, Lane lane) : ports_(ports), lane_(lane) {}

  /// Frames go out with `signature`, and only those that carry it are read. The program must outlive the run,
  /// and its peers' ports must be there.
  /// `zero_copy`, if there are any, must have begun the call.
  void begin(const Call& call, const Program& program, const Signature& signature,
             ZeroCopy* zero_copy = nullptr);

  /// True when the plan has run to its end. On the collective lane it may leave loans with the ports.
  [[gnu::flatten, gnu::noinline]] bool advance();

  /// The peer at which it last stalled, or -1.
  [[nodiscard]] int awaited_peer() const { return stalled_on_ != nullptr ? stalled_on_->peer() : -1; }

  // After an `advance` that gave false.
  [[nodiscard]] Port& stalled_on() const { return *stalled_on_; }
  /// The port's next frame is not the one that is due, which would carry `expected()`.
  [[nodiscard]] bool has_unexpected_frame() const { return has_unexpected_frame_; }
  [[nodiscard]] const Signature& expected() const { return signature_; }

 private:
  [[gnu::noinline]] void reserve_buffers();
  [[gnu::flatten, gnu::noinline]] bool advance_with_extras();
  /// A short call with no shortcuts and no trace takes a copy of this that does not test for them.
  template <bool extras>
  bool run_steps();
  template <bool extras>
  bool run(const ResolvedStep& step);
  bool find_sources(const ResolvedStep& step);
  /// Null unless the port's front frame stands for the chunk.
  [[gnu::noinline]] const std::byte* find_in_window(const ResolvedOperand& source, const ChunkRange& slice);
  /// The end of those that it put in `sinks_`, or null if it stalled.
  kernels::Sink* find_sinks(const ResolvedStep& step, bool routed);
  [[gnu::noinline]] bool lend(Port& port, const ResolvedStep& step);
  bool find_route(const ResolvedStep& step, const ResolvedOperand& sink);
  [[gnu::noinline]] void add_policy_sink(StorePolicy& policy, kernels::Sink& sink);
  [[gnu::noinline]] void compute_by_policy(const ResolvedStep& step, std::span<const kernels::Sink> sinks);
  void compute(const ResolvedStep& step, std::span<const kernels::Sink> sinks) const;
  void send(const ResolvedStep& step, bool routed);
  [[nodiscard]] std::byte* address(const ResolvedOperand& target) const {
    return places_[static_cast<std::size_t>(target.operand.place)] + target.bytes;
  }
  bool stall(Port& port, bool unexpected_frame);

  Ports& ports_;
  Lane lane_;
  const Call* call_ = nullptr;
  const Program* program_ = nullptr;
  Signature signature_;
  ZeroCopy* zero_copy_ = nullptr;
  /// Where the input, the output and the scratch space start.
  std::array<std::byte*, 3> places_{};

  /// The legs that are worked out and have yet to run, and whether they are the last.
  std::span<const ResolvedStep> pending_steps_;
  bool is_last_batch_ = false;
  /// For a program that has no legs of its own.
  ResolvedPlan resolved_;
  PlanCursor cursor_;
  Port* stalled_on_ = nullptr;
  bool has_unexpected_frame_ = false;

  Mapping scratch_;
  /// The size of `sources_` and `sinks_`.
  int max_operands_ = 0;
  std::vector<kernels::Source> sources_;
  std::vector<kernels::Sink> sinks_;
  std::vector<ZeroCopy::Route> routes_;
  /// The first peer in shared memory decides how to store to all, which are these of `sinks_`.
  StorePolicy* policy_ = nullptr;
  std::vector<kernels::Sink*> policy_sinks_;
};

}  // namespace troupe
