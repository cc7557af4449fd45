#include "actors/inspect/history.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/rank/ports.hpp"
#include "messages/enum_names.hpp"

namespace troupe {
namespace {

std::string_view lane_of(ChannelEnd end) { return enum_name(static_cast<Lane>(end.tag)); }

}  // namespace

std::string describe(const CallSummary& summary) {
  using enum CallKind;
  const Signature& call = summary.signature;
  const std::string data = fmt::format("{} {}", summary.count, describe_type(call));
  const std::string peer = summary.peer < 0 ? "any rank" : fmt::format("rank {}", summary.peer);
  switch (call.kind) {
    case barrier:
    case split:
    case allocate:
    case grow:
    case gpu_setup:
    case shrink: return describe(call);
    case all_gather:
    case all_gatherv:
    case all_to_all:
    case all_to_allv: return fmt::format("{} ({})", describe(call), data);
    case broadcast:
    case gather:
    case gatherv:
    case scatterv:
    case scatter: return fmt::format("{} ({}, root {})", describe(call), data, call.root());
    case all_reduce:
    case scan:
    case exclusive_scan:
    case reduce_scatter:
    case reduce_scatterv: return fmt::format("{} ({}, {})", describe(call), data, name_of(call.op));
    case reduce:
      return fmt::format("{} ({}, {}, root {})", describe(call), data, name_of(call.op), call.root());
    case send: return fmt::format("send to {} ({}, tag {})", peer, data, call.tag());
    case recv: return fmt::format("recv from {} ({}, {})", peer, data, describe_tag(call.tag()));
    case probe:
    case matched_probe:
      return fmt::format("{} from {} ({})", name_of(call.kind), peer, describe_tag(call.tag()));
    case channel: return fmt::format("channel to {} (window {})", peer, call.window_id());
    case put: return fmt::format("put to {} ({}, window {})", peer, data, call.window_id());
    case get: return fmt::format("get from {} ({}, window {})", peer, data, call.window_id());
    case signal:
      return fmt::format("signal to {} (number {}, window {})", peer, call.signal_number(), call.window_id());
    case wait:
      return fmt::format("wait for {} (number {}, window {})", peer, call.signal_number(), call.window_id());
  }
  return describe(call);
}

void History::stamp(Clock::time_point now) {
  for (stamped_ = std::max(stamped_, oldest()); stamped_ < added_; ++stamped_)
    timestamps_[stamped_ % capacity] = now;
}

std::string History::text_of(const Entry& entry) {
  if (entry.kind == Kind::call) return describe(entry.call);
  if (entry.kind == Kind::transition) return describe(entry.row);
  return fmt::format("the {} channel to rank {} {}", lane_of(entry.end), entry.end.peer,
                     entry.kind == Kind::opened ? "opened" : "ended");
}

std::vector<std::string> History::lines(Clock::time_point now) const {
  std::vector<std::string> lines;
  for (std::uint64_t at = oldest(); at < added_; ++at) {
    const Seconds age = at < stamped_ ? Seconds(now - timestamps_[at % capacity]) : Seconds::zero();
    lines.push_back(fmt::format("{:7.1f} s ago  {}", age.count(), text_of(entries_[at % capacity])));
  }
  return lines;
}

}  // namespace troupe
