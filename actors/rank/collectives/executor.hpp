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
  /// `shortcuts`, if there are any, must have begun the call.
  void begin(const Call& call, const Program& program, const Signature& signature,
             ZeroCopy* shortcuts = nullptr);

  /// True when the plan has run to its end. On the collective lane it may leave loans with the ports.
  [[gnu::flatten, gnu::noinline]] bool advance();

  /// The peer at which it last stalled, or -1.
  [[nodiscard]] int awaited() const { return stalled_on_ != nullptr ? stalled_on_->peer() : -1; }

  // After an `advance` that gave false.
  [[nodiscard]] Port& stalled_on() const { return *stalled_on_; }
  /// The port's next frame is not the one that is due, which would carry `expected()`.
  [[nodiscard]] bool met_stranger() const { return met_stranger_; }
  [[nodiscard]] const Signature& expected() const { return signature_; }

 private:
  [[gnu::noinline]] void make_room();
  [[gnu::flatten, gnu::noinline]] bool advance_with_extras();
  /// A short call with no shortcuts and no trace takes a copy of this that does not test for them.
  template <bool extras>
  bool walk();
  template <bool extras>
  bool run(const ResolvedStep& leg);
  bool find_sources(const ResolvedStep& leg);
  /// Null unless the port's front frame stands for the chunk.
  [[gnu::noinline]] const std::byte* find_elsewhere(const ResolvedOperand& source, const ChunkRange& slice);
  /// The end of those that it put in `sinks_`, or null if it stalled.
  kernels::Sink* find_sinks(const ResolvedStep& leg, bool routed);
  [[gnu::noinline]] bool lend(Port& port, const ResolvedStep& leg);
  bool find_route(const ResolvedStep& leg, const ResolvedOperand& sink);
  [[gnu::noinline]] void put_under(StorePolicy& policy, kernels::Sink& sink);
  [[gnu::noinline]] void compute_by_policy(const ResolvedStep& leg, std::span<const kernels::Sink> sinks);
  void compute(const ResolvedStep& leg, std::span<const kernels::Sink> sinks) const;
  void send(const ResolvedStep& leg, bool routed);
  [[nodiscard]] std::byte* address(const ResolvedOperand& stop) const {
    return places_[static_cast<std::size_t>(stop.operand.place)] + stop.bytes;
  }
  bool stall(Port& port, bool stranger);

  Ports& ports_;
  Lane lane_;
  const Call* call_ = nullptr;
  const Program* program_ = nullptr;
  Signature signature_;
  ZeroCopy* shortcuts_ = nullptr;
  /// Where the input, the output and the scratch space start.
  std::array<std::byte*, 3> places_{};

  /// The legs that are worked out and have yet to run, and whether they are the last.
  std::span<const ResolvedStep> ahead_;
  bool ends_there_ = false;
  /// For a program that has no legs of its own.
  ResolvedPlan itinerary_;
  PlanCursor cursor_;
  Port* stalled_on_ = nullptr;
  bool met_stranger_ = false;

  Mapping scratch_;
  /// The size of `sources_` and `sinks_`.
  int room_ = 0;
  std::vector<kernels::Source> sources_;
  std::vector<kernels::Sink> sinks_;
  std::vector<ZeroCopy::Route> routes_;
  /// The first peer in shared memory decides how to store to all, which are these of `sinks_`.
  StorePolicy* policy_ = nullptr;
  std::vector<kernels::Sink*> under_policy_;
};

}  // namespace troupe
