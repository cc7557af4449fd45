// The one executor: runs a scheduled plan on a call's buffers, as far as frames and credits allow.
#pragma once

#include <vector>

#include "actors/rank/ports.hpp"
#include "algorithms/schedule.hpp"

namespace troupe {

class Execution {
 public:
  Execution(Ports& ports, Lane lane) : ports_(ports), lane_(lane) {}

  /// Frames go out with `signature`, and only those that carry it are read.
  void begin(const Call& call, const Schedule& schedule, const Signature& signature);

  /// True when the plan has run to its end.
  bool advance();

  // After an `advance` that gave false.
  [[nodiscard]] Port& stalled_on() const { return *stalled_on_; }
  /// The port's next frame is not the one that is due, which would carry `expected()`.
  [[nodiscard]] bool met_stranger() const { return met_stranger_; }
  [[nodiscard]] const Signature& expected() const { return signature_; }

 private:
  /// A chunk, in elements.
  struct Slice {
    int block;
    std::size_t first;
    std::size_t count;
  };

  bool run(const Step& step, std::size_t chunk);
  bool find_sources(const Step& step, const Slice& slice);
  bool find_sinks(const Step& step, const Slice& slice);
  void compute_by_policy(const Step& step, std::size_t count);
  void compute(std::size_t count);
  [[nodiscard]] std::size_t elements_in(const Step& step) const;
  [[nodiscard]] std::byte* address(Place place, const Slice& slice) const;
  [[nodiscard]] std::size_t bytes_of(const Operand& operand, std::size_t count) const {
    return count * (operand.partial ? schedule_.reduction.accumulator_bytes : schedule_.element_bytes);
  }
  bool stall(Port& port, bool stranger);

  Ports& ports_;
  Lane lane_;
  const Call* call_ = nullptr;
  Schedule schedule_;
  Signature signature_;

  std::size_t round_ = 0;
  std::size_t step_ = 0;
  std::size_t in_burst_ = 0;
  Port* stalled_on_ = nullptr;
  bool met_stranger_ = false;

  std::vector<kernels::Source> sources_;
  std::vector<kernels::Sink> sinks_;
  StorePolicy* policy_ = nullptr;
};

}  // namespace troupe
