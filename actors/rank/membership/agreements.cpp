#include "actors/rank/membership/agreements.hpp"

#include <fmt/core.h>

#include "messages/communicator_id.hpp"

namespace troupe {
namespace {

std::uint64_t subgroup_series(const Agree& request) {
  std::uint64_t hash = mix64(static_cast<std::uint64_t>(request.tag) + golden_gamma);
  for (const int rank : request.subgroup)
    hash = mix64(hash + golden_gamma + static_cast<std::uint64_t>(rank));
  return hash | 1;
}

AgreementId agreement_of(const Notice& notice) {
  return std::visit(
      [](const auto& content) {
        if constexpr (requires { content.agreement; }) {
          return content.agreement;
        } else {
          return AgreementId();
        }
      },
      notice);
}

}  // namespace

bool Agreements::has_voted() const {
  const auto series = series_.find(agree_series);
  if (series == series_.end() || series->second.finished == 0) return false;
  const std::optional<ShrinkDecision>& decision = series->second.decision;
  return !decision || std::ssize(decision->survivors) < ports_.size();
}

SurvivorAgreement& Agreements::running(AgreementId id) {
  return running_.try_emplace(id, loop_, communicator_, ports_, detector_, id).first->second;
}

void Agreements::start(const Agree& request) {
  const bool is_subgroup = !request.subgroup.empty();
  const std::uint64_t key = is_subgroup ? subgroup_series(request) : agree_series;
  const Series& series = series_[key];
  const AgreementId id{key, series.finished + 1};
  if (calls_.contains(id)) {
    return request.call->fail({ErrorCode::invalid_argument,
                               fmt::format("{}: another thread is making the same call", name_of(id))});
  }
  if (!is_subgroup && exclusion_) return request.call->fail(*exclusion_);

  SurvivorAgreement::Terms terms{.call = name_of(id), .flags = request.flags, .allow_minority = is_subgroup};
  if (is_subgroup) {
    terms.members = request.subgroup;
    std::ranges::sort(terms.members);
    request.call->new_communicator = derived_communicator_id(mix64(communicator_ + key) + id.number);
    channels_.expect(request.call->new_communicator);
  } else if (series.decision) {
    // The ranks that an earlier call left out take no part, and do not count against the majority.
    terms.members = series.decision->survivors;
  }
  running(id).begin(std::move(terms));
  calls_.emplace(id, request);
}

bool Agreements::on_notice(int from, const Notice& notice) {
  const AgreementId id = agreement_of(notice);
  if (id.series == 0) return false;
  const auto series = series_.find(id.series);
  if (series == series_.end() || id.number > series->second.finished) {
    running(id).on_notice(from, notice);
  } else if (std::holds_alternative<Abandon>(notice)) {
    detector_.suspect(from);
  } else if (std::holds_alternative<Prepare>(notice) || std::holds_alternative<LeaderPromise>(notice)) {
    answer_late_request(from, id);
  }
  return true;
}

// A rank that still asks about the call before the last was not waited for in the last, so it is out.
void Agreements::answer_late_request(int from, AgreementId id) {
  const Series& series = series_.at(id.series);
  ports_.at(Lane::control, from)
      .notify(series.decision && id.number == series.finished ? Notice(Decide{*series.decision, id})
                                                              : Abandon{id});
}

std::optional<Error> Agreements::advance() {
  std::optional<Error> failure;
  for (auto next = calls_.begin(); next != calls_.end();) {
    const AgreementId id = next->first;
    Call& call = *(next++)->second.call;
    try {
      if (const ShrinkDecision* const decision = running_.at(id).advance_for(call)) succeed(id, *decision);
    } catch (const Error& error) {
      failure = error;
      fail(id, error);
    }
  }
  return failure;
}

void Agreements::abandon_all(const Error& cause) {
  while (!calls_.empty()) fail(calls_.begin()->first, cause);
}

void Agreements::succeed(AgreementId id, const ShrinkDecision& decision) {
  const Agree& request = calls_.at(id);
  *request.decision = decision;
  if (!request.subgroup.empty()) *request.failure = failure_of(request.subgroup, decision.survivors);
  retire(id, decision).finish();
}

void Agreements::fail(AgreementId id, const Error& cause) {
  running_.at(id).abandon();
  if (id.series == agree_series) {
    exclusion_ = cause;
  } else {
    channels_.detach(calls_.at(id).call->new_communicator, {});
  }
  retire(id, std::nullopt).fail(cause);
}

Call& Agreements::retire(AgreementId id, std::optional<ShrinkDecision> decision) {
  series_.at(id.series) = {id.number, std::move(decision)};
  running_.erase(id);
  return *calls_.extract(id).mapped().call;
}

std::optional<Error> Agreements::failure_of(const std::vector<int>& ranks,
                                            const std::vector<int>& survivors) const {
  std::vector<int> missing;
  bool is_silent = false;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (std::ranges::binary_search(survivors, ranks[rank])) continue;
    missing.push_back(rank);
    is_silent = is_silent || detector_.liveness_of(ranks[rank]) == FailureDetector::Liveness::silent;
  }
  if (missing.empty()) return std::nullopt;
  return Error(is_silent ? ErrorCode::peer_silent : ErrorCode::peer_lost,
               fmt::format("the subgroup lacks its {}, which {} before it was made", list_ranks(missing),
                           is_silent ? "froze, timed out or was cut off" : "died or left"),
               missing);
}

}  // namespace troupe
