#include "actors/inspect/tracer.hpp"

#include <fmt/format.h>

#include <array>

#include "actors/inspect/history.hpp"
#include "actors/inspect/trace_file.hpp"
#include "actors/rank/ports.hpp"
#include "messages/enum_names.hpp"
#include "messages/status.hpp"
#include "platform/text/json_node.hpp"

namespace troupe {
namespace {

std::uint64_t digest(const std::string& text) { return std::hash<std::string>()(text); }

// The format counts in microseconds. Print them from the integer, because a double would round.
std::string micros(std::int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

// The kernel's monotonic clock, which all processes of a host share.
std::int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string now() { return micros(nanoseconds_now()); }

std::string_view name_of(FrameKind kind) {
  // A frame is traced before it is validated, so its kind may be any value.
  return kind < FrameKind::credit ? enum_name(kind) : "frame";
}

std::string_view verb_of(const Step& step) {
  if (step.source_count == 0) return "signal";
  if (step.sink_count == 0) return "wait";
  return step.source_count == 1 ? "copy" : "reduce";
}

std::string describe_operands(std::span<const Operand> operands) {
  // These are not the names of Place's values: a peer is shown as "rank 3".
  static constexpr std::array places{"input", "output", "scratch", "rank "};
  std::string text;
  for (const Operand& operand : operands) {
    if (!text.empty()) text += ", ";
    text += places.at(static_cast<std::size_t>(operand.place));
    if (operand.place == Place::peer) text += std::to_string(operand.index);
  }
  return text;
}

int add_track(TraceFile& file, const MemberStatus& member, std::string_view content) {
  const std::string id = member.communicator == 0 ? "" : fmt::format(" {:x}", member.communicator >> 32);
  return file.add_track(fmt::format("{}{}, rank {}: {}", member.kind, id, member.rank, content));
}

}  // namespace

Tracer::Tracer(TraceFile& file, std::uint32_t job, const MemberStatus& member)
    : file_(file),
      // The communicators made by one split share an id, so the first member is needed to tell them apart.
      communicator_hash_(digest(fmt::format("{} {} {}", job, member.communicator, member.members.front()))),
      rank_(member.rank),
      collectives_track_(add_track(file, member, "collectives")),
      messages_track_(add_track(file, member, "messages")) {}

int Tracer::track_of(int tag) const {
  return static_cast<Lane>(tag) == Lane::collective ? collectives_track_ : messages_track_;
}

// A collective that runs alone can be a duration event ("B" and "E"). Other calls overlap, which the format
// allows only for async events ("b" and "e").
void Tracer::call_begins(const Call& call, bool overlaps) {
  const bool collective = is_collective(call.signature.kind);
  const bool alone = collective && !overlaps;
  if (alone) collective_ = &call;
  file_.add(
      collective ? collectives_track_ : messages_track_,
      fmt::format(R"("cat":"call","name":"{}","ts":{},{},"args":{{"call":"{}"}})",
                  name_of(call.signature.kind), now(),
                  alone ? R"("ph":"B")" : fmt::format(R"("ph":"b","id2":{{"local":"{}"}})", fmt::ptr(&call)),
                  describe(CallSummary::of(call))));
}

void Tracer::call_ends(const Call& call) {
  const bool collective = is_collective(call.signature.kind);
  if (collective && call.signature.call == 0) return;
  const bool alone = &call == collective_;
  if (alone) collective_ = nullptr;
  file_.add(
      collective ? collectives_track_ : messages_track_,
      fmt::format(R"("cat":"call","name":"{}","ts":{},{}{})", name_of(call.signature.kind), now(),
                  alone ? R"("ph":"E")" : fmt::format(R"("ph":"e","id2":{{"local":"{}"}})", fmt::ptr(&call)),
                  call.error ? R"(,"args":{"error":)" + json_string(call.error->what()) + "}" : ""));
}

void Tracer::step_begins() { step_start_ns_ = nanoseconds_now(); }

void Tracer::step_ends(int tag, const Plan& plan, const Step& step, const ChunkRange& range) {
  const std::int64_t took = nanoseconds_now() - step_start_ns_;
  file_.add(
      track_of(tag),
      fmt::format(R"("cat":"step","name":"{}","ts":{},"ph":"X","dur":{},)"
                  R"("args":{{"from":"{}","to":"{}","block":{},"first":{},"count":{}}})",
                  verb_of(step), micros(step_start_ns_), micros(took), describe_operands(plan.sources(step)),
                  describe_operands(plan.sinks(step)), range.block, range.first, range.count));
}

// Both ends count a channel's frames, and so compute the same id for each. A viewer uses the id to draw an
// arrow from the send to the arrival.
void Tracer::record_frame(ChannelEnd end, const FrameHeader& header, bool sent) {
  const std::string time = now();
  const std::uint64_t id =
      digest(fmt::format("{} {} {} {} {}", communicator_hash_, end.tag, sent ? rank_ : end.peer,
                         sent ? end.peer : rank_, frame_counts_[{end.peer, end.tag, sent}]++));
  file_.add(track_of(end.tag), fmt::format(R"("cat":"frame","name":"{} {} {}","ts":{},"ph":"X","dur":0,)"
                                           R"("bind_id":"0x{:x}","flow_{}":true,"args":{{"bytes":{}}})",
                                           name_of(header.kind), sent ? "to" : "from", end.peer, time,
                                           id >> 1, sent ? "out" : "in", header.bytes));
}

void Tracer::mark(std::string_view name, std::string_view detail) {
  file_.add(collectives_track_,
            fmt::format(R"("cat":"state","name":{},"ts":{},"ph":"i","s":"t","args":{{"detail":{}}})",
                        json_string(name), now(), json_string(detail)));
}

}  // namespace troupe
