// Puts what one rank of one communicator does into a trace, as events in Chrome's JSON format.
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

class Tracer {
 public:
  /// `job` keeps the frames of this job apart from any other's.
  Tracer(TraceFile& file, std::uint32_t job, const MemberStatus& member);

  /// A collective begins when its turn comes.
  [[gnu::noinline]] void call_begins(const Call& call);
  /// Says nothing of a collective that never began.
  void call_ends(const Call& call);

  [[gnu::noinline]] void step_begins();
  [[gnu::noinline]] void step_ends(int tag, const Plan& plan, const Step& step, const ChunkRange& slice);

  void frame_sent(ChannelEnd to, const FrameHeader& header) { frame(to, header, true); }
  void frame_arrived(ChannelEnd from, const FrameHeader& header) { frame(from, header, false); }

  /// An instant.
  void mark(std::string_view name, std::string_view detail);

 private:
  void frame(ChannelEnd end, const FrameHeader& header, bool sent);
  [[nodiscard]] int track_of(int tag) const;

  TraceFile& file_;
  /// The same on all ranks of this communicator, and on no other.
  std::uint64_t identity_;
  int rank_;
  int collectives_track_;
  int messages_track_;
  const Call* collective_ = nullptr;
  std::int64_t step_start_ = 0;
  /// By peer, tag and direction.
  std::map<std::tuple<int, int, bool>, std::uint64_t> frames_;
};

}  // namespace troupe
