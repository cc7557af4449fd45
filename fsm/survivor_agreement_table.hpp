// The states of one rank in a shrink: the round of Paxos by which the survivors of a failed communicator
// agree on the members of a new one. actors/rank/membership/survivor_agreement.hpp has the full protocol.
//
// The lowest live rank leads. It sends Prepare, collects a LeaderPromise from each follower, sends Propose,
// and sends Decide when all have accepted. A rank that gives up sends Abandon. These messages travel on the
// control links, the connections that also carry heartbeats.
//
// The leader needs a quorum: its group must outnumber the other ranks that may still be running, or equal
// them and have the lowest rank. Ranks that are proven to have left or died ("departures") are not counted,
// so such proof can bring about a quorum.
//
// Each row reads: state, event, guard, action, next state. The first matching row is taken (see machine.hpp).
#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

struct SurvivorAgreement {
  enum class State : std::uint8_t {
    idle,       // this rank has not called shrink, though others may have
    following,  // it has promised to follow a lower rank
    preparing,  // it leads, and collects the followers' promises
    proposing,  // it leads, and waits for the followers to accept its proposal
    decided,    // it knows the outcome, and has passed it on
    abandoned,  // its shrink failed or was interrupted before an outcome
  };

  enum class Event : std::uint8_t {
    poll,      // a shrink is under way, and a message or the time may have changed what can be done
    request,   // a peer sent Prepare or LeaderPromise, and so waits for this rank
    proposal,  // the rank that this one follows, or followed last, sent Propose
    abandon,   // this rank's shrink ends in an error
  };

  enum class Guard : std::uint8_t {
    always,
    decision_known,   // a peer has sent Decide
    lowest_alive,     // this rank believes that no lower rank is alive
    leader_lost,      // the leader has died, fallen silent or left
    replies_missing,  // a live follower has not answered the leader's last request
    quorum,           // the leader and its followers are enough to decide
  };

  enum class Action : std::uint8_t {
    ignore,
    promise,            // follow the lowest live rank, and send it a LeaderPromise
    report_departures,  // tell the leader of newly proven departures
    accept,             // vote for the leader's proposal
    prepare,            // take the lead, and send Prepare to every higher rank
    propose,            // send Propose to the followers
    await_proof,        // wait for proof of deaths that would give a quorum, or fail if none can come
    decide,             // make the proposal the decision, and announce it
    announce,           // send the decision on every control link
    reject_lower,       // refuse the requests of ranks below the present leader
    reject_all,         // answer every request with the decision, or with Abandon
    withdraw,           // send Abandon on every control link
  };
};

// The order of the `poll` rows in each state matters:
// 1. A known decision comes first. It is final, so a rank must neither vote nor propose after learning it.
// 2. `lowest_alive` comes before `leader_lost`, because both hold when this rank is next in line to lead.
// 3. A leader waits for every live follower before it counts its quorum. A bare majority would leave slow
//    survivors out of the new communicator, and a reply can bring proof of a death that changes the count.
// 4. The quorum is counted again before deciding, because followers may be lost after they have promised.
// No row leads from a leader back to `following`: a rank that was once thought dead is never trusted again.
inline constexpr auto survivor_agreement_table = [] {
  using enum SurvivorAgreement::State;
  using enum SurvivorAgreement::Event;
  using enum SurvivorAgreement::Guard;
  using enum SurvivorAgreement::Action;
  // clang-format off
  return std::to_array<Row<SurvivorAgreement>>({
      {idle,      poll,     decision_known,  announce,          decided},
      {idle,      poll,     lowest_alive,    prepare,           preparing},
      {idle,      poll,     always,          promise,           following},
      {idle,      request,  always,          ignore,            idle},
      {idle,      abandon,  always,          withdraw,          abandoned},

      {following, poll,     decision_known,  announce,          decided},
      {following, poll,     lowest_alive,    prepare,           preparing},
      {following, poll,     leader_lost,     promise,           following},
      {following, poll,     always,          report_departures, following},
      {following, request,  always,          reject_lower,      following},
      {following, proposal, always,          accept,            following},
      {following, abandon,  always,          withdraw,          abandoned},

      {preparing, poll,     decision_known,  announce,          decided},
      {preparing, poll,     replies_missing, ignore,            preparing},
      {preparing, poll,     quorum,          propose,           proposing},
      {preparing, poll,     always,          await_proof,       preparing},
      {preparing, request,  always,          reject_lower,      preparing},
      {preparing, abandon,  always,          withdraw,          abandoned},

      {proposing, poll,     decision_known,  announce,          decided},
      {proposing, poll,     replies_missing, ignore,            proposing},
      {proposing, poll,     quorum,          decide,            decided},
      {proposing, poll,     always,          await_proof,       proposing},
      {proposing, request,  always,          reject_lower,      proposing},
      {proposing, abandon,  always,          withdraw,          abandoned},

      // A decision that leaves this rank out fails its shrink, but stands. So nothing is withdrawn.
      {decided,   request,  always,          reject_all,        decided},
      {decided,   proposal, always,          ignore,            decided},
      {decided,   abandon,  always,          ignore,            decided},

      {abandoned, request,  always,          reject_all,        abandoned},
      {abandoned, proposal, always,          ignore,            abandoned},
      // If withdrawing throws, the rank abandons the shrink again while it handles that fault.
      {abandoned, abandon,  always,          ignore,            abandoned},
  });
  // clang-format on
}();

using SurvivorAgreementMachine = Machine<SurvivorAgreement, survivor_agreement_table>;

}  // namespace troupe::fsm
