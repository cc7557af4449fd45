// The rank actor's functions that report on its state, for `troupe status`, the failure record, the trace and
// deadlock detection.
#include "actors/inspect/rank_activity.hpp"
#include "actors/inspect/tracer.hpp"
#include "actors/rank/membership/overlay.hpp"
#include "actors/rank/rank.hpp"
#include "actors/runtime/transition_log.hpp"
#include "messages/status.hpp"

namespace troupe {
namespace {

// A grow's root waits for newcomers in a receive that no send can match. Programs cannot use its tag.
bool awaits_newcomers(const Call& call) {
  return call.signature.kind == CallKind::recv && call.signature.tag() == unused_tag;
}

}  // namespace

void Rank::record_transition(const fsm::Row<fsm::Rank>& row) {
  if (loop_.tracing()) log_transition(*this, row);
  if (row.from == row.to || is_routine(row)) return;
  history_.record_transition(row);
  if (Tracer* const tracer = ports_.tracer()) tracer->mark(name_of(row.to), describe(row));
}

MemberStatus Rank::status() const {
  constexpr std::size_t max_listed_calls = 8;
  MemberStatus member;
  member.communicator = communicator_;
  member.rank = ports_.rank();
  member.state = name_of(machine_.state());
  if (failure_) member.error = failure_->what();
  if (checker_.begun() > 0) member.last_call = describe(checker_.last());

  const Clock::time_point now = Clock::now();
  const auto add = [&](Call& call, std::string text, std::vector<int> awaited) {
    std::erase_if(awaited, [this](int rank) { return rank < 0 || rank >= ports_.size(); });
    member.calls.push_back({std::move(text), call.waited(now).count(), std::move(awaited)});
    ++member.unfinished;
  };
  if (join_call_ != nullptr) add(*join_call_, "join", unanswered_neighbours(ports_));
  if (shrink_.call != nullptr) add(*shrink_.call, "shrink", agreement_.awaited_ranks());
  agreements_.for_each_call([&](Call& call, std::string_view name, std::vector<int> awaited) {
    add(call, std::string(name), std::move(awaited));
  });

  std::uint64_t number = checker_.begun();
  const auto visit = [&](Call& call, int awaited) {
    if (member.calls.size() >= max_listed_calls) {
      ++member.unfinished;
      return;
    }
    if (awaits_newcomers(call)) return add(call, "grow, waiting for newcomers", {});
    CallSummary summary = CallSummary::of(call);
    if (is_collective(call.signature.kind) && call.signature.call == 0) summary.signature.call = ++number;
    add(call, describe(summary), {awaited});
  };
  collectives_.for_each_call(visit);
  messenger_.for_each_call(visit);
  one_sided_.for_each_call(visit);

  if (leave_calls_.empty()) return member;
  const Port* const port = port_blocking_close();
  add(*leave_calls_.front(), "close", {port == nullptr ? -1 : port->peer()});
  return member;
}

RankActivity Rank::activity() const {
  RankActivity activity;
  activity.collectives = checker_.begun();
  activity.may_progress = join_call_ != nullptr || shrink_.call != nullptr || !agreements_.idle();
  bool is_oldest = true;
  collectives_.for_each_call([&](Call& call, int awaited) {
    if (!std::exchange(is_oldest, false)) return;
    if (awaited < 0) activity.may_progress = true;
    activity.waiting.push_back({CallSummary::of(call), awaited});
  });
  const auto visit = [&](Call& call, int awaited) {
    const CallKind kind = call.signature.kind;
    const bool is_matched = kind == CallKind::recv && call.posted_as == 0;
    if (awaits_newcomers(call) || is_matched || (kind != CallKind::send && !is_passive(kind)))
      activity.may_progress = true;
    activity.waiting.push_back({CallSummary::of(call), awaited});
  };
  messenger_.for_each_call(visit);
  one_sided_.for_each_call(visit);
  for (const Lane lane : {Lane::collective, Lane::message, Lane::window}) {
    for (const auto& port : ports_.created(lane))
      activity.arrivals.push_back({port->peer(), port->frames_received()});
  }
  if (const Port* const port = port_blocking_close(); port != nullptr && !leave_calls_.empty() && !failure_)
    activity.close_awaits = port->peer();
  for (const auto& port : ports_.created(Lane::control)) {
    if (port->ended()) activity.departed.push_back(port->peer());
  }
  return activity;
}

}  // namespace troupe
