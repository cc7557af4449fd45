// The states of RDMA between two processes, and of each queue pair that they open.
// transport/verbs/rdma_supervisor.cpp fires the events and carries out the actions.
//
// Each row reads: state, event, guard, action, next state. The first row that matches is taken, and an event
// with no row is a bug, which throws (see machine.hpp).
#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

struct RdmaSession {
  enum class State : std::uint8_t {
    searching,    // No queue pair has passed its trial yet.
    open,         // At least one queue pair carries the traffic.
    outage,       // All have been lost, and TCP carries the traffic.
    unavailable,  // The search has failed. New links use TCP, while it is repeated now and then.
    ended,
  };
  enum class Event : std::uint8_t {
    pair_up,
    pair_down,
    search_failed,
    needed,     // A link that may not fall back to TCP is made all the same, in case this is only an outage.
    timeout,    // The outage has lasted for the peer timeout.
    abandoned,  // The connection has ended.
  };
  enum class Guard : std::uint8_t {
    always,
    has_pairs,  // Another queue pair is up.
    required,   // The settings allow no other transport between hosts.
  };
  enum class Action : std::uint8_t {
    ignore,
    wake,  // Wake the links that wait for the outcome of the search.
    start_timeout,
    fail,  // End the connection.
  };
};

inline constexpr auto rdma_session_table = [] {
  using enum RdmaSession::State;
  using enum RdmaSession::Event;
  using enum RdmaSession::Guard;
  using enum RdmaSession::Action;
  // clang-format off
  return std::to_array<Row<RdmaSession>>({
      {searching,   pair_up,       always,    wake,          open},
      {searching,   search_failed, always,    wake,          unavailable},
      {searching,   abandoned,     always,    wake,          ended},

      {open,        pair_up,       always,    ignore,        open},
      {open,        pair_down,     has_pairs, ignore,        open},
      {open,        pair_down,     always,    start_timeout, outage},
      {open,        abandoned,     always,    ignore,        ended},

      {outage,      pair_up,       always,    ignore,        open},
      {outage,      timeout,       required,  fail,          outage},
      {outage,      timeout,       always,    ignore,        outage},
      {outage,      abandoned,     always,    ignore,        ended},

      {unavailable, pair_up,       always,    ignore,        open},
      {unavailable, needed,        always,    start_timeout, outage},
      {unavailable, abandoned,     always,    ignore,        ended},
  });
  // clang-format on
}();

using RdmaSessionMachine = Machine<RdmaSession, rdma_session_table>;

/// One attempt to join two ports. A queue pair that fails is never repaired: the leader opens a new one.
struct QueuePair {
  enum class State : std::uint8_t {
    created,     // This end exists, and knows nothing of the other yet.
    connecting,  // The kernel is looking the other end's address up.
    on_trial,
    up,
    closed,
  };
  enum class Event : std::uint8_t {
    described,  // The peer has described its end.
    connected,
    passed,  // The trial has passed.
    close,   // It has failed at either end, or the leader prefers another.
  };
  enum class Guard : std::uint8_t {
    always,
    leads,  // This end is the leader.
  };
  enum class Action : std::uint8_t {
    ignore,
    connect,
    run_trial,
    accept,   // Start to receive, and tell the leader.
    confirm,  // Start to send, and tell the follower.
    use,      // Start to send.
    discard,
    fail_over,  // Discard it, and move its traffic to the other streams.
  };
};

inline constexpr auto queue_pair_table = [] {
  using enum QueuePair::State;
  using enum QueuePair::Event;
  using enum QueuePair::Guard;
  using enum QueuePair::Action;
  // clang-format off
  return std::to_array<Row<QueuePair>>({
      {created,    described, always, connect,   connecting},
      {created,    close,     always, discard,   closed},

      {connecting, connected, leads,  run_trial, on_trial},
      {connecting, connected, always, accept,    on_trial},
      {connecting, close,     always, discard,   closed},

      {on_trial,   passed,    leads,  confirm,   up},
      {on_trial,   passed,    always, use,       up},
      {on_trial,   close,     always, discard,   closed},

      {up,         close,     always, fail_over, closed},

      // A trial or a connection attempt can fail after its queue pair has been closed for another reason.
      {closed,     close,     always, ignore,    closed},
  });
  // clang-format on
}();

using QueuePairMachine = Machine<QueuePair, queue_pair_table>;

}  // namespace troupe::fsm
