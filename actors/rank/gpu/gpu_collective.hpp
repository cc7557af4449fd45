// Runs a collective whose buffers are in GPU memory, by the table in fsm/gpu_collective_table.hpp.
// Collectives (collectives.hpp) runs such a call alone, after all earlier ones.
//
// A staged call runs the same plan on the same Executor as a call on host memory, one segment (segments.hpp)
// at a time. A direct call uses the Executor only for two small exchanges in each segment. Their frames
// carry the call's signature, so a rank that is late or makes another call is found in the usual way.
#pragma once

#include "actors/rank/collectives/program_cache.hpp"
#include "actors/rank/gpu/direct_steps.hpp"
#include "fsm/gpu_collective_table.hpp"

namespace troupe {

/// No function but `fail` blocks. An exception from any fails the communicator.
class GpuCollective {
 public:
  /// The most batches that a call on this path can post, which the calling thread must know in advance.
  static std::size_t max_batches(const CallArguments& call, GpuPath path, int ranks);

  GpuCollective(Ports& ports, ProgramCache& programs, Executor& executor)
      : ports_(ports), programs_(programs), executor_(executor) {}

  /// Prepares to run the call, whose number is `number`, and returns the signature that its frames will have.
  Signature begin(const Call& call, std::uint64_t number);
  /// Runs the call as far as it can go, and returns true when it has finished. Call it again when the
  /// awaited port has news, or the call's stream has got further.
  bool advance();
  /// The port that the call waits for, or null if it waits for the GPU.
  [[nodiscard]] Port* stalled_on() const;
  [[nodiscard]] bool awaits_frames() const;
  /// Gives up the call, if there is one. No peer's kernel uses its buffers afterwards.
  void fail(const Error& cause);

  // What fsm::Machine requires of its owner.
  [[nodiscard]] bool holds(fsm::GpuCollective::Guard guard) const;
  [[nodiscard]] std::string name() const;
  static void trace(const fsm::Row<fsm::GpuCollective>& /*row*/) {}

 private:
  /// What the executor runs on: a segment in host memory, or the offers.
  struct HostCall final : Call {
    void finish() noexcept override {}
    void assign(const CallArguments& arguments) { reset(arguments); }
  };

  void begin_staged();
  void begin_direct();
  /// Finds the program for `call`, and keeps it for the rest of the collective.
  const ProgramCache::Entry& adopt_program(const Call& call);
  [[nodiscard]] bool is_staged() const { return gpu_->path == GpuPath::staged; }
  /// The address of the slot that holds this segment of the input or the output.
  [[nodiscard]] cuda::Address slot(Place place, std::size_t segment) const;
  [[nodiscard]] std::byte* host_slot(Place place, std::size_t segment) const;
  void post() { gpu_->last_batch = gpu_->job->post(); }

  // The table's actions.
  void copy_first();
  void run_plan();
  void compute();
  void copy_next();
  void copy_last();

  Ports& ports_;
  ProgramCache& programs_;
  Executor& executor_;
  fsm::GpuCollectiveMachine machine_;

  const Call* call_ = nullptr;
  GpuCall* gpu_ = nullptr;
  Signature signature_;
  Program program_;
  std::shared_ptr<const ProgramCache::Storage> program_storage_;
  HostCall host_call_;
  Segments segments_;
  std::size_t segment_ = 0;
  /// In a direct call, a rank goes on until the rank with the most data is done.
  std::size_t segment_count_ = 0;
  /// The batch that must have run before the call can go on.
  std::uint32_t awaited_batch_ = 0;

  // For a staged call: the number of the plan's turns in a segment, and where each block would start in a
  // slot if the slot had the earlier segments too. Those offsets wrap around below 0.
  std::size_t turns_per_segment_ = 0;
  std::vector<std::size_t> slot_offsets_;

  // For a direct call, by peer.
  std::vector<GpuOffer> sent_offers_;
  std::vector<GpuOffer> received_offers_;
};

}  // namespace troupe
