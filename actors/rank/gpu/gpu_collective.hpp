// Runs a collective whose buffers are in GPU memory, by the table in fsm/gpu_collective_table.hpp.
// Collectives (collectives.hpp) runs such a call alone, after all earlier ones.
//
// A staged call runs the same plan as a call on host memory, in segments (segments.hpp). Where the turns of
// that call would overlap, the TurnScheduler runs them, and otherwise the Executor does. A direct call uses
// the Executor only for two small exchanges in each segment. Their frames carry the call's signature, so a
// rank that is late or makes another call is found in the usual way.
#pragma once

#include "actors/rank/collectives/turn_scheduler.hpp"
#include "actors/rank/gpu/direct_steps.hpp"
#include "fsm/gpu_collective_table.hpp"

namespace troupe {

/// No function but `fail` blocks. An exception from any fails the communicator.
class GpuCollective {
 public:
  /// The most batches that a call on this path can post, which the calling thread must know in advance.
  static std::size_t max_batches(const CallArguments& call, GpuPath path, int ranks);

  /// `scheduler` is null if the ranks are linked only by shared memory.
  GpuCollective(Ports& ports, CallChecker& checker, ProgramCache& programs, Executor& executor,
                TurnScheduler* scheduler)
      : ports_(ports), checker_(checker), programs_(programs), executor_(executor), scheduler_(scheduler) {}

  /// Gives the call its number, and prepares to run it.
  void begin(Call& call);
  /// Runs the call as far as it can go, and returns true when it has finished. Call it again when the
  /// awaited port has news, or the call's stream has got further.
  bool advance();
  /// The port that the call waits for, or null if it waits for the GPU.
  [[nodiscard]] Port* stalled_on() const;
  [[nodiscard]] bool awaits_executor() const { return awaits_frames() && !uses_scheduler_; }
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

    /// The plan adds a chunk's position in its block to the block's offset. A slot has only one segment, so
    /// these subtract the earlier segments' elements, and may wrap around below 0.
    std::vector<std::size_t> offsets;
  };

  [[nodiscard]] bool awaits_frames() const;
  /// Returns true if the exchange of the current segment, or of the offers, has finished.
  bool exchange();
  /// Points a host call at the slots of this segment.
  const Call& stage(std::size_t segment);
  const ProgramCache::Entry& begin_staged();
  const ProgramCache::Entry& begin_direct();
  /// Finds the program for `call`, and keeps it for the rest of the collective.
  const ProgramCache::Entry& adopt_program(const Call& call);
  [[nodiscard]] bool is_staged() const { return gpu_->path == GpuPath::staged; }
  /// The address of the slot that holds this segment of the input or the output.
  [[nodiscard]] cuda::Address slot(Place place, std::size_t segment) const;
  [[nodiscard]] std::byte* host_slot(Place place, std::size_t segment) const;

  // The table's actions.
  void copy_first();
  void run_plan();
  void compute();
  void confirm();
  void copy_next();
  void copy_last();

  Ports& ports_;
  CallChecker& checker_;
  ProgramCache& programs_;
  Executor& executor_;
  TurnScheduler* scheduler_;
  fsm::GpuCollectiveMachine machine_;

  const Call* call_ = nullptr;
  GpuCall* gpu_ = nullptr;
  Signature signature_;
  Program program_;
  std::shared_ptr<const ProgramCache::Storage> program_storage_;
  /// The scheduler may run the turns of two segments at once. Otherwise one of these is in use at a time.
  std::array<HostCall, 2> host_calls_;
  Segments segments_;
  std::size_t segment_ = 0;
  /// In a direct call, a rank goes on until the rank with the most data is done.
  std::size_t segment_count_ = 0;
  /// The batch that must have run before the call can go on.
  std::uint32_t awaited_batch_ = 0;

  // For a staged call.
  std::size_t turns_per_segment_ = 0;
  bool uses_scheduler_ = false;
  /// The number of segments that the scheduler has been given.
  std::size_t scheduled_segments_ = 0;

  // For a direct call, by peer.
  std::vector<GpuOffer> sent_offers_;
  std::vector<GpuOffer> received_offers_;
};

}  // namespace troupe
