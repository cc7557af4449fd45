// `Communicator::agree` and `subgroup`, whose protocol the rank actor runs
// (actors/rank/membership/agreements.hpp).
#include <fmt/core.h>

#include "api/communicator/member.hpp"

namespace troupe {
namespace {

using detail::BlockingCall;
using detail::Member;

void run_agreement(Member& member, BlockingCall& call, const Agree& request) {
  member.fork_guard.throw_if_inherited();
  call.timeout = member.job()->settings.timeout;
  member.start_with(request);
  call.await(never);
  if (!call.error) return;
  if (call.error->code() != ErrorCode::invalid_argument) member.note_failure_reported();
  throw Error(*call.error);
}

void check_subgroup(const Member& member, std::span<const int> ranks, int tag) {
  const auto refuse = [](const std::string& problem) {
    throw Error(ErrorCode::invalid_argument, "subgroup: " + problem);
  };
  if (tag < 0) refuse(fmt::format("tag is {}, but must not be negative", tag));
  std::vector<bool> is_listed(member.size());
  for (const int rank : ranks) {
    if (rank < 0 || rank >= member.size())
      refuse(fmt::format("the list has {}, but the ranks are 0 to {}", rank, member.size() - 1));
    if (is_listed[rank]) refuse(fmt::format("the list has rank {} twice", rank));
    is_listed[rank] = true;
  }
  if (!is_listed[member.rank()])
    refuse(fmt::format("rank {} called it, but is not in the list", member.rank()));
}

}  // namespace

Agreement Communicator::agree(std::uint64_t flags) {
  BlockingCall call(member()->driver());
  ShrinkDecision decision;
  run_agreement(*member_, call, {.call = &call, .decision = &decision, .flags = flags});
  // The result tells the program of the lost ranks, so `close` need not.
  if (std::ssize(decision.survivors) < size()) member_->note_failure_reported();
  return {decision.flags, std::move(decision.survivors)};
}

Communicator Communicator::subgroup(std::span<const int> ranks, int tag) {
  check_subgroup(*member(), ranks, tag);
  std::vector<int> members(ranks.begin(), ranks.end());
  BlockingCall call(member_->driver());
  ShrinkDecision decision;
  std::optional<Error> failure;
  run_agreement(*member_, call,
                {.call = &call, .decision = &decision, .subgroup = members, .tag = tag, .failure = &failure});
  const auto own_rank = static_cast<int>(std::ranges::find(members, rank()) - members.begin());
  for (int& member : members) member = member_->members()[member];
  return Member::join(member_->job(), call.new_communicator, own_rank, std::move(members), call.timeout,
                      Member::IfFailed::stay, std::move(failure));
}

}  // namespace troupe
