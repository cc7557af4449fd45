// Going on without the ranks that failed.
#include "api/arguments.hpp"

namespace troupe {
namespace {

using detail::Member;

// False if a survivor has failed since they agreed.
bool works(Communicator& survivors, const ShrinkOptions& options) {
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
  detail::Arguments call(member(), Collective::shrink, {.timeout = options.timeout});
  const auto accord = std::make_shared<Accord>();
  detail::Operation& operation = call.operation();
  operation.child = member_->successor_id();
  operation.kept = accord;
  call.continue_apart();
  member_->note_failure_reported();
  member_->begin(Shrink{&operation, options.allow_minority, accord.get()});

  const auto join = [parent = member_, accord, options, timeout = operation.timeout] {
    const std::vector<int>& old_ranks = accord->survivors;
    std::vector<int> members = old_ranks;
    for (int& member : members) member = parent->members()[member];
    const auto rank = static_cast<int>(std::ranges::find(old_ranks, parent->rank()) - old_ranks.begin());
    Communicator survivors = Member::join(parent->engine(), parent->successor_id(), rank, std::move(members),
                                          timeout, Member::IfFailed::stay);
    Lineage lineage{old_ranks, accord->finished};
    // A rank whose barrier passed meets the failure in its next call, and then joins this same shrink.
    if (!works(survivors, options)) {
      survivors = survivors.shrink(options).get();
      lineage.old_ranks = survivors.lineage().old_ranks;
      for (int& old : lineage.old_ranks) old = old_ranks[old];
    }
    survivors.member_->lineage = std::move(lineage);
    return survivors;
  };
  return detail::Access::wrap<Future<void>>(call.release()).then(join);
}

}  // namespace troupe
