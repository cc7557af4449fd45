// The one executor: runs a scheduled plan on a call's buffers, as far as frames and credits allow.
#pragma once

#include <vector>

#include "actors/rank/shortcuts.hpp"
#include "platform/system.hpp"

namespace troupe {

class Execution {
 public:
  Execution(Ports& ports, Lane lane) : ports_(ports), lane_(lane) {}

  /// Frames go out with `signature`, and only those that carry it are read. The program must outlive the run.
  /// `shortcuts`, if there are any, must have begun the call.
  void begin(const Call& call, const Program& program, const Signature& signature,
             Shortcuts* shortcuts = nullptr);

  /// True when the plan has run to its end.
  bool advance();

  // After an `advance` that gave false.
  [[nodiscard]] Port& stalled_on() const { return *stalled_on_; }
  /// The port's next frame is not the one that is due, which would carry `expected()`.
  [[nodiscard]] bool met_stranger() const { return met_stranger_; }
  [[nodiscard]] const Signature& expected() const { return signature_; }

 private:
  bool run(const Step& step, const Slice& slice);
  bool find_sources(std::span<const Operand> sources, const Slice& slice);
  bool find_elsewhere(Port& port, const Operand& source, const Slice& slice);
  bool find_sinks(const Step& step, const Slice& slice, bool routed);
  void compute_by_policy(std::size_t count);
  void compute(std::size_t count);
  [[nodiscard]] std::size_t elements_in(const Step& step) const;
  [[nodiscard]] std::byte* address(const Operand& operand, const Slice& slice) const;
  [[nodiscard]] std::size_t bytes_of(const Operand& operand, std::size_t count) const {
    return count * (operand.partial ? program_->reduction.accumulator_bytes : program_->element_bytes);
  }
  bool stall(Port& port, bool stranger);

  Ports& ports_;
  Lane lane_;
  const Call* call_ = nullptr;
  const Program* program_ = nullptr;
  Signature signature_;
  Shortcuts* shortcuts_ = nullptr;

  Cursor cursor_;
  Port* stalled_on_ = nullptr;
  bool met_stranger_ = false;

  Mapping scratch_;
  std::size_t cell_bytes_ = 0;
  std::vector<kernels::Source> sources_;
  std::vector<kernels::Sink> sinks_;
  std::vector<Shortcuts::Route> routes_;
  /// The first peer in shared memory decides how to store to all, which are these of `sinks_`.
  StorePolicy* policy_ = nullptr;
  std::vector<std::size_t> under_policy_;
};

}  // namespace troupe
