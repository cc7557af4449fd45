// The states of one end of a TCP link between two ranks. A link outlives its TCP connection: if the
// connection breaks, the two ends make a new one and resend what was lost. transport/tcp/reconnector.cpp
// fires the events and carries out the actions.
//
// An end that loses its connection starts a "dial loop", a coroutine that keeps connecting to the peer and
// sending it a reconnect request. Only a connection that the lower rank dialled can replace the old one, so
// the two ends never settle on different connections. The higher rank's requests only report the loss, in
// case the lower rank has not seen it.
//
// Each row reads: state, event, guard, action, next state. The first row that matches is taken, and an event
// with no row is a bug, which throws (see machine.hpp).
#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

struct Reconnect {
  enum class State : std::uint8_t {
    connected,     // The link has a connection, and no dial loop is running.
    reconnecting,  // The link has no connection, and the dial loop is running.
    resumed,       // The link has a connection again, but the dial loop has not returned yet.
    ended,         // The link has ended or has been destroyed.
  };
  enum class Event : std::uint8_t {
    lost,           // The connection broke, or this end reset it.
    request,        // The peer sent a reconnect request.
    stale_request,  // The peer sent a request that a later attempt has superseded.
    restored,       // The link has taken over a new connection.
    timeout,        // The link has been without a connection for TROUPE_PEER_TIMEOUT.
    dial_stopped,   // The dial loop returned, because the link no longer needs a connection.
    dial_failed,    // The dial loop threw, for example because the peer's host refused the connection.
    link_ended,
  };
  /// `lower_rank` holds if this end's rank is lower than its peer's.
  enum class Guard : std::uint8_t { always, lower_rank };
  enum class Action : std::uint8_t {
    ignore,          // Only move to the next state.
    start_dialling,  // Start the timeout and the dial loop.
    restart_timer,   // Start only the timeout.
    reset,           // Reset the old connection, which fires `lost`, and then fire `request` again.
    accept,          // Reply with how much this end has received, and resume on the new connection.
    decline,         // Reply that the request's connection will not be used.
    reply_gone,      // Reply that the link no longer exists.
    end_link,        // End the link with an error.
  };
};

inline constexpr auto reconnect_table = [] {
  using enum Reconnect::State;
  using enum Reconnect::Event;
  using enum Reconnect::Guard;
  using enum Reconnect::Action;
  // clang-format off
  return std::to_array<Row<Reconnect>>({
      // A TCP reset may reach only one end. So if the peer asks to reconnect, the connection is dead even if
      // it looks healthy here. A stale request is about an earlier connection, and must not break the present
      // one.
      {connected,    lost,          always,     start_dialling, reconnecting},
      {connected,    request,       always,     reset,          connected},
      {connected,    stale_request, always,     decline,        connected},
      {connected,    link_ended,    always,     ignore,         ended},

      // Accepting a request does not change the state, because resuming on the new connection can still fail.
      // `restored` follows if it succeeds. The lower rank accepts no request: its own dial loop fires
      // `restored`.
      {reconnecting, request,       lower_rank, decline,        reconnecting},
      {reconnecting, request,       always,     accept,         reconnecting},
      {reconnecting, stale_request, always,     decline,        reconnecting},
      {reconnecting, restored,      always,     ignore,         resumed},
      {reconnecting, timeout,       always,     end_link,       ended},
      {reconnecting, dial_failed,   always,     end_link,       ended},
      {reconnecting, link_ended,    always,     ignore,         ended},

      // The dial loop notices the new connection only when its current wait finishes. If the connection is
      // lost again before then, the same loop carries on, so that a link never has two. If the loop fails
      // now, the failure no longer matters.
      {resumed,      lost,          always,     restart_timer,  reconnecting},
      {resumed,      request,       always,     reset,          resumed},
      {resumed,      stale_request, always,     decline,        resumed},
      {resumed,      dial_stopped,  always,     ignore,         connected},
      {resumed,      dial_failed,   always,     ignore,         connected},
      {resumed,      link_ended,    always,     ignore,         ended},

      // Telling the peer that the link is gone spares it the timeout. The dial loop may outlive the link.
      {ended,        request,       always,     reply_gone,     ended},
      {ended,        stale_request, always,     reply_gone,     ended},
      {ended,        dial_stopped,  always,     ignore,         ended},
      {ended,        dial_failed,   always,     ignore,         ended},
      {ended,        link_ended,    always,     ignore,         ended},
  });
  // clang-format on
}();

using ReconnectMachine = Machine<Reconnect, reconnect_table>;

}  // namespace troupe::fsm
