// `Communicator::shrink`. The rank actor runs the survivors' agreement, and a continuation then joins the
// communicator that they agreed on.
#include "api/calls/call_builder.hpp"

namespace troupe {
namespace {

using detail::Member;

// Returns false if another rank has failed since the survivors agreed.
bool passes_barrier(Communicator& survivors, const ShrinkOptions& options) {
  try {
    survivors.barrier({.timeout = options.timeout}).get();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

const Lineage& Communicator::lineage() const { return member()->lineage; }
std::uint64_t Communicator::calls() const { return member()->calls(); }

Future<Communicator> Communicator::shrink(const ShrinkOptions& options) {
  detail::CallBuilder call(member(), CallKind::shrink, {.timeout = options.timeout});
  const auto decision = std::make_shared<ShrinkDecision>();
  detail::Operation& operation = call.operation();
  operation.new_communicator = member_->successor_id();
  operation.keep_alive = decision;
  call.use_own_continuation_queue();
  member_->note_failure_reported();
  member_->start_with(Shrink{&operation, options.allow_minority, decision.get()});

  const auto join = [parent = member_, decision, options, timeout = operation.timeout] {
    const std::vector<int>& old_ranks = decision->survivors;
    std::vector<int> members = old_ranks;
    for (int& member : members) member = parent->members()[member];
    const auto rank = static_cast<int>(std::ranges::find(old_ranks, parent->rank()) - old_ranks.begin());
    Communicator survivors = Member::join(parent->job(), parent->successor_id(), rank, std::move(members),
                                          timeout, Member::IfFailed::stay);
    Lineage lineage{old_ranks, decision->finished};
    // If the barrier fails, shrink again. A rank whose barrier passed sees the failure in its next call, and
    // its program's `shrink` then takes part in this second agreement.
    if (!passes_barrier(survivors, options)) {
      survivors = survivors.shrink(options).get();
      lineage.old_ranks = survivors.lineage().old_ranks;
      for (int& old : lineage.old_ranks) old = old_ranks[old];
    }
    survivors.member_->lineage = std::move(lineage);
    return survivors;
  };
  return detail::Access::wrap<Future<void>>(call.mark_started()).then(join);
}

}  // namespace troupe
