// Turns what a rank does into trace events: its calls, the steps of their plans, and the frames that it sends
// and receives. TROUPE_TRACE enables it, and a viewer such as Perfetto shows the result.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "algorithms/chunking.hpp"
#include "messages/call.hpp"
#include "messages/channel.hpp"

namespace troupe {

class TraceFile;
struct MemberStatus;

/// Traces one rank of one communicator, on two tracks: one for collectives, and one for all other calls.
class Tracer {
 public:
  /// `job` is the job's id, which keeps the ids of its frames distinct from those of other jobs.
  Tracer(TraceFile& file, std::uint32_t job, const MemberStatus& member);

  /// For a collective, call this when it begins to run, and not when it is queued.
  [[gnu::noinline]] void call_begins(const Call& call);
  /// Ignores a collective that failed before it began.
  void call_ends(const Call& call);

  // Call these around each step. `tag` is that of the step's channels, and chooses the track.
  [[gnu::noinline]] void step_begins();
  [[gnu::noinline]] void step_ends(int tag, const Plan& plan, const Step& step, const ChunkRange& range);

  void frame_sent(ChannelEnd to, const FrameHeader& header) { frame(to, header, true); }
  void frame_arrived(ChannelEnd from, const FrameHeader& header) { frame(from, header, false); }

  /// Adds an event with no duration, such as a change of state.
  void mark(std::string_view name, std::string_view detail);

 private:
  void frame(ChannelEnd end, const FrameHeader& header, bool sent);
  [[nodiscard]] int track_of(int tag) const;

  TraceFile& file_;
  /// A hash that is the same on all ranks of this communicator, and differs between communicators.
  std::uint64_t identity_;
  int rank_;
  int collectives_track_;
  int messages_track_;
  /// The collective that is running, or null.
  const Call* collective_ = nullptr;
  std::int64_t step_start_ = 0;
  /// The number of frames so far, by peer, tag and direction.
  std::map<std::tuple<int, int, bool>, std::uint64_t> frames_;
};

}  // namespace troupe
