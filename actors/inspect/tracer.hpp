// Turns what a rank does into events on a timeline, which a viewer such as Perfetto shows. It is used only if
// TROUPE_TRACE is set to the path of a trace file. There are three main kinds of event:
// - Calls of the API, such as an all-reduce or a send.
// - Steps. A call runs as a list of steps (its plan), each of which copies or reduces one chunk of data.
// - Frames, the units in which data travels between ranks. The viewer draws an arrow from each frame's send
//   to its arrival.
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

/// Traces one rank of one communicator, on two tracks (rows in the viewer): one for collectives, and one for
/// all other calls. The rank calls it on the event loop. Some functions are `noinline`, to keep them out of
/// the rank's fast path, which inlines everything else that it calls.
class Tracer {
 public:
  /// `file` must outlive the tracer. `job` is the job's id, which goes into `communicator_hash_`. `member`
  /// supplies the rank's number and the communicator's id, kind and members; it is not kept.
  Tracer(TraceFile& file, std::uint32_t job, const MemberStatus& member);

  /// Call this when a call starts. A collective starts when it begins to run, and not when it is queued.
  /// `overlaps` says that a collective may run together with others.
  [[gnu::noinline]] void call_begins(const Call& call, bool overlaps);
  /// Ignores a collective that failed before it began.
  void call_ends(const Call& call);

  // Call these around each step; steps do not nest. `tag` is the class of traffic of the step's call (a Lane,
  // see actors/rank/ports.hpp), and chooses the track: the first for Lane::collective, and otherwise the
  // second. `range` says which elements the step handled.
  [[gnu::noinline]] void step_begins();
  [[gnu::noinline]] void step_ends(int tag, const Plan& plan, const Step& step, const ChunkRange& range);

  // `to` and `from` give the peer's rank and the lane, which chooses the track as for a step.
  void frame_sent(ChannelEnd to, const FrameHeader& header) { record_frame(to, header, true); }
  void frame_arrived(ChannelEnd from, const FrameHeader& header) { record_frame(from, header, false); }

  /// Adds an event with no duration, such as a change of state.
  void mark(std::string_view name, std::string_view detail);

 private:
  void record_frame(ChannelEnd end, const FrameHeader& header, bool sent);
  [[nodiscard]] int track_of(int tag) const;

  TraceFile& file_;
  /// A hash that is the same on all ranks of this communicator, and differs between communicators and between
  /// jobs, so that their traces can be merged.
  std::uint64_t communicator_hash_;
  int rank_;
  int collectives_track_;
  int messages_track_;
  /// The collective that is running alone, or null.
  const Call* collective_ = nullptr;
  /// When the current step began, on the monotonic clock.
  std::int64_t step_start_ns_ = 0;
  /// The number of frames so far, by peer, lane and whether they were sent. Frames arrive in order, so the
  /// sender and the receiver reach the same count for a frame. Each hashes it with `communicator_hash_`, the
  /// lane and the two ranks, which gives both the same id for the viewer's arrow.
  std::map<std::tuple<int, int, bool>, std::uint64_t> frame_counts_;
};

}  // namespace troupe
