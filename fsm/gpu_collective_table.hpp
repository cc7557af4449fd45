// The phases of a collective on GPU memory (actors/rank/gpu/gpu_collective.hpp). The call handles its buffers
// one segment at a time. In each phase it waits either for the GPU or for its peers.
//
// A "staged" call copies a segment to host memory, and runs its plan there. In a "direct" call, the ranks
// offer each other their GPU memory, each has the GPU do its share of the work, and they confirm that it is
// done.
#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

struct GpuCollective {
  enum class State : std::uint8_t {
    idle,
    queued,        // the stream has yet to finish its earlier work
    copying_in,    // the GPU copies a segment of the input to a staging buffer, if the call has one
    running_plan,  // the ranks exchange the segment in host memory
    offering,      // the ranks tell each other that the segment is ready, and where it is
    computing,     // the GPU reads and writes the peers' memory
    confirming,    // the ranks tell each other that their GPU work is done
    copying_out,   // the GPU copies the last segment to the output
  };

  enum class Event : std::uint8_t { begin, gpu_done, peers_done, fail };

  enum class Guard : std::uint8_t { always, staged, more_segments };

  enum class Action : std::uint8_t {
    ignore,
    copy_first,  // copy the first segment in
    run_plan,
    offer,
    compute,
    confirm,
    copy_next,  // copy this segment out, and a later one in
    copy_last,  // copy this segment out, and let the stream go on after that
    finish,
    cut_off,  // end the peers' access to this rank's buffers
  };
};

inline constexpr auto gpu_collective_table = [] {
  using enum GpuCollective::State;
  using enum GpuCollective::Event;
  using enum GpuCollective::Guard;
  using enum GpuCollective::Action;
  // clang-format off
  return std::to_array<Row<GpuCollective>>({
      {idle,         begin,      always,        ignore,     queued},
      {queued,       gpu_done,   always,        copy_first, copying_in},
      {copying_in,   gpu_done,   staged,        run_plan,   running_plan},
      {copying_in,   gpu_done,   always,        offer,      offering},

      {running_plan, peers_done, more_segments, copy_next,  copying_in},
      {running_plan, peers_done, always,        copy_last,  copying_out},

      {offering,     peers_done, always,        compute,    computing},
      {computing,    gpu_done,   always,        confirm,    confirming},
      {confirming,   peers_done, more_segments, copy_next,  copying_in},
      {confirming,   peers_done, always,        copy_last,  copying_out},

      {copying_out,  gpu_done,   always,        finish,     idle},

      // From its offer until the confirmations have come, a rank's peers may be using its memory.
      {idle,         fail,       always,        ignore,     idle},
      {queued,       fail,       always,        ignore,     idle},
      {copying_in,   fail,       always,        ignore,     idle},
      {running_plan, fail,       always,        ignore,     idle},
      {offering,     fail,       always,        cut_off,    idle},
      {computing,    fail,       always,        cut_off,    idle},
      {confirming,   fail,       always,        cut_off,    idle},
      {copying_out,  fail,       always,        ignore,     idle},
  });
  // clang-format on
}();

using GpuCollectiveMachine = Machine<GpuCollective, gpu_collective_table>;

}  // namespace troupe::fsm
