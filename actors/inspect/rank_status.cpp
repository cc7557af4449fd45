// The rank actor's part in being looked at.
#include "actors/inspect/tracer.hpp"
#include "actors/rank/membership/overlay.hpp"
#include "actors/rank/rank.hpp"
#include "actors/runtime/transition_log.hpp"
#include "messages/status.hpp"

namespace troupe {

void Rank::note_transition(const fsm::Row<fsm::Rank>& row) {
  if (loop_.tracing()) log_transition(*this, row);
  if (row.from == row.to || is_routine(row)) return;
  history_.note_transition(row);
  if (Tracer* const tracer = ports_.tracer()) tracer->mark(name_of(row.to), describe(row));
}

MemberStatus Rank::status() const {
  constexpr std::size_t most_calls = 8;
  MemberStatus seat;
  seat.communicator = communicator_;
  seat.rank = ports_.rank();
  seat.state = name_of(machine_.state());
  if (failure_) seat.error = failure_->what();
  if (checker_.begun() > 0) seat.last_call = describe(checker_.last());

  const Clock::time_point now = Clock::now();
  const auto add = [&](Call& call, std::string text, std::vector<int> awaited) {
    std::erase_if(awaited, [this](int rank) { return rank < 0 || rank >= ports_.size(); });
    seat.calls.push_back({std::move(text), call.waited(now).count(), std::move(awaited)});
    ++seat.unfinished;
  };
  if (joining_ != nullptr) add(*joining_, "join", unlinked_neighbours(ports_));
  if (shrink_.call != nullptr) add(*shrink_.call, "shrink", recovery_.awaited());

  std::uint64_t number = checker_.finished();
  const auto visit = [&](Call& call, int awaited) {
    if (seat.calls.size() >= most_calls) {
      ++seat.unfinished;
      return;
    }
    // No program can use a negative tag: this receive stands for a grow that waits at its root.
    if (call.signature.kind == CallKind::recv && call.signature.root_or_tag < 0)
      return add(call, "grow, waiting for newcomers", {});
    CallNote note = CallNote::of(call);
    if (is_collective(call.signature.kind)) note.signature.call = ++number;
    add(call, describe(note), {awaited});
  };
  collectives_.list(visit);
  messenger_.list(visit);
  one_sided_.list(visit);

  if (leaving_.empty()) return seat;
  const Port* const port = awaited_to_close();
  add(*leaving_.front(), "close", {port == nullptr ? -1 : port->peer()});
  return seat;
}

}  // namespace troupe
