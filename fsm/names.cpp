#include <fmt/core.h>

#include <atomic>

#include "fsm/channel_table.hpp"
#include "fsm/gateway_tables.hpp"
#include "fsm/rank_table.hpp"
#include "fsm/refusals.hpp"

namespace troupe::fsm {
namespace {

// Only a count, so relaxed.
std::atomic<std::uint64_t> refused = 0;

template <class Enum>
std::string_view pick(Enum value, std::initializer_list<const char*> names) {
  return std::data(names)[static_cast<std::size_t>(value)];
}

}  // namespace

std::uint64_t refusals() { return refused.load(std::memory_order_relaxed); }

Error no_transition(std::string_view actor, std::string_view state, std::string_view event) {
  refused.fetch_add(1, std::memory_order_relaxed);
  return {ErrorCode::internal,
          fmt::format("{} has no transition for event {} in state {}; please report this bug", actor, event,
                      state)};
}

std::string_view name_of(Channel::State state) {
  return pick(state, {"connecting", "open", "full", "severed", "draining", "broken", "closed"});
}
std::string_view name_of(Channel::Event event) {
  return pick(event, {"linked", "put", "release", "notify", "window", "sever", "close", "incoming", "credit",
                      "lost"});
}
std::string_view name_of(Channel::Guard guard) { return pick(guard, {"always", "last_credit"}); }
std::string_view name_of(Channel::Action action) {
  return pick(action, {"ignore", "start", "hold", "transmit", "deliver", "report", "cut", "flush", "stop"});
}

std::string_view name_of(Rank::State state) {
  return pick(state,
              {"joining", "ready", "running", "draining", "failed", "recovering", "leaving", "closed"});
}
std::string_view name_of(Rank::Event event) {
  return pick(event, {"join", "call", "traffic", "done", "fault", "shrink", "leave"});
}
std::string_view name_of(Rank::Guard guard) {
  return pick(guard, {"always", "linked", "idle", "settled", "unlinked", "never_shrunk", "concluded"});
}
std::string_view name_of(Rank::Action action) {
  return pick(action, {"ignore", "link_up", "admit", "start", "refuse", "advance", "warn_peer", "fail",
                       "fail_and_part", "fail_and_confer", "confer", "give_up", "drain", "await_close",
                       "part", "report"});
}

std::string_view name_of(Gateway::State state) {
  return pick(state, {"serving", "draining", "parting", "closed"});
}
std::string_view name_of(Gateway::Event event) {
  return pick(event, {"attach", "query", "tick", "stop", "fault"});
}
std::string_view name_of(Gateway::Guard guard) { return pick(guard, {"always", "drained", "unlinked"}); }
std::string_view name_of(Gateway::Action action) {
  return pick(action,
              {"ignore", "admit", "restrict", "refuse", "answer", "check", "drain", "part", "report"});
}

std::string_view name_of(StreamEnd::State state) { return pick(state, {"passed", "sent", "taken"}); }
std::string_view name_of(StreamEnd::Event event) { return pick(event, {"send", "take", "ask"}); }
std::string_view name_of(StreamEnd::Guard guard) { return pick(guard, {"always"}); }
std::string_view name_of(StreamEnd::Action action) {
  return pick(action, {"ignore", "deliver", "count", "resume"});
}

std::string_view name_of(Checkpointer::State state) {
  return pick(state, {"idle", "holding", "writing", "retrying"});
}
std::string_view name_of(Checkpointer::Event event) { return pick(event, {"poll", "written", "failed"}); }
std::string_view name_of(Checkpointer::Guard guard) {
  return pick(guard, {"always", "must_store", "snapshot_due", "consumed", "outdated", "retry_due"});
}
std::string_view name_of(Checkpointer::Action action) {
  return pick(action, {"ignore", "snapshot", "write", "store", "announce", "back_off"});
}

std::string_view name_of(Source::State state) {
  return pick(state, {"idle", "peek", "try_push", "error", "closed"});
}
std::string_view name_of(Source::Event event) {
  return pick(event, {"turn", "found", "empty", "taken", "refused", "fault", "recover", "close"});
}
std::string_view name_of(Source::Guard guard) { return pick(guard, {"always", "quota_spent"}); }
std::string_view name_of(Source::Action action) {
  return pick(action, {"ignore", "look", "deal", "rest", "yield", "wait", "report", "release"});
}

std::string_view name_of(Destination::State state) {
  return pick(state, {"wait_push", "push", "full", "error", "closed"});
}
std::string_view name_of(Destination::Event event) {
  return pick(event, {"pushed", "refused", "room", "done", "fault", "recover", "close"});
}
std::string_view name_of(Destination::Guard guard) {
  return pick(guard, {"always", "has_room", "has_waiters"});
}
std::string_view name_of(Destination::Action action) {
  return pick(action, {"ignore", "publish", "hold", "resume", "release"});
}

}  // namespace troupe::fsm
