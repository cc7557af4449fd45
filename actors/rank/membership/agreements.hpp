// The agreements behind `agree` and `subgroup`. Each is a run of the survivors' protocol
// (survivor_agreement.hpp) on the communicator's own control links. Those outlive a failure, and their
// heartbeats tell a rank that is late from one that is frozen, however long it takes to make its call.
//
// A `subgroup` agrees only on which of its ranks are alive. Each expects the new communicator before it
// promises, so once there is a decision, they can all dial each other.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "actors/rank/membership/survivor_agreement.hpp"

namespace troupe {

/// It belongs to the rank actor. Ranks number the calls of each series alike (see AgreementId), and a series
/// runs one call at a time.
class Agreements {
 public:
  Agreements(const Loop& loop, ChannelManager& channels, std::uint64_t communicator, Ports& ports,
             FailureDetector& detector)
      : loop_(loop), channels_(channels), communicator_(communicator), ports_(ports), detector_(detector) {}

  [[nodiscard]] bool idle() const { return calls_.empty(); }
  /// Whether a group of survivors may have gone on with this rank's vote, and without some other rank.
  [[nodiscard]] bool has_voted() const;

  /// `advance` must follow.
  void start(const Agree& request);
  /// Takes a notice from a control link. Returns false if it belongs to none of these agreements.
  bool on_notice(int from, const Notice& notice);
  /// Takes every step that is possible, and finishes the calls that can be. Call it after each notice, when a
  /// rank is lost, and periodically. Returns the error of a call that has failed, if one has.
  std::optional<Error> advance();
  /// Withdraws this rank from the agreements under way, and fails their calls.
  void abandon_all(const Error& cause);
  /// Calls `visit(call, name, awaited ranks)` for each unfinished call.
  template <class Visit>
  void for_each_call(Visit visit) const {
    for (const auto& [id, request] : calls_)
      visit(*request.call, name_of(id), running_.at(id).awaited_ranks());
  }

 private:
  /// What is kept of a series between its calls.
  struct Series {
    std::uint64_t finished = 0;
    /// The outcome of the last call, unless that failed. A rank whose leader has died may yet ask for it.
    std::optional<ShrinkDecision> decision;
  };

  /// The series of a `subgroup` is an odd number, and that of a shrink is 0.
  static constexpr std::uint64_t agree_series = 2;
  static std::string_view name_of(AgreementId id) { return id.series == agree_series ? "agree" : "subgroup"; }

  SurvivorAgreement& running(AgreementId id);
  void answer_late_request(int from, AgreementId id);
  void succeed(AgreementId id, const ShrinkDecision& decision);
  void fail(AgreementId id, const Error& cause);
  /// Forgets the agreement, and returns its call, which the caller must finish.
  Call& retire(AgreementId id, std::optional<ShrinkDecision> decision);
  /// The error of a subgroup that lacks some of its `ranks`, numbered as in the subgroup.
  [[nodiscard]] std::optional<Error> failure_of(const std::vector<int>& ranks,
                                                const std::vector<int>& survivors) const;

  const Loop& loop_;
  ChannelManager& channels_;
  std::uint64_t communicator_;
  Ports& ports_;
  FailureDetector& detector_;
  std::map<std::uint64_t, Series> series_;
  /// The agreements that this rank or a faster one has begun, and this rank's calls among them.
  std::map<AgreementId, SurvivorAgreement> running_;
  std::map<AgreementId, Agree> calls_;
  /// The error of an `agree`, which every later one gets too, since the others have gone on without this
  /// rank.
  std::optional<Error> exclusion_;
};

}  // namespace troupe
