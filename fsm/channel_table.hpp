// The life cycle of a channel actor (actors/channel/channel_actor.hpp), which is one end of a channel between
// two ranks or two gateways. The actor's "owner" is the actor that sends and receives through it, and its
// "link" is the underlying connection, such as shared memory or TCP.
//
// Data travels in frames. Sending one uses a credit, which the receiver returns when it has read the frame.
// Notices are control messages, which need no credit. A window is memory that the peer may access directly.
//
// Each row reads: state, event, guard, action, next state. The first row that matches is taken, and an event
// with no row is a bug, which throws (see machine.hpp).
#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

struct Channel {
  enum class State : std::uint8_t {
    connecting,  // there is no link yet
    open,
    full,      // open, but out of credit
    severed,   // the owner has failed, and the peer can no longer reach this process's memory
    draining,  // the owner has closed the channel, and the link is sending what is left
    broken,    // the link has ended or failed, and the owner has yet to close the channel
    closed,
  };

  enum class Event : std::uint8_t {
    linked,         // the channel manager supplies the link
    put,            // the owner sends a frame
    release,        // the owner has read a frame, and returns its credit
    notify,         // the owner sends a notice
    window,         // the owner exposes, withdraws or copies to or from a one-sided memory window
    revoke_access,  // the owner ends the peer's access to its memory
    close,          // the owner closes the channel
    incoming,       // the link delivers a frame, a notice or the completion of an RDMA copy
    credit,         // the peer has returned credit
    lost,           // the link has ended or could not be made, or a handler threw
  };

  enum class Guard : std::uint8_t {
    always,
    last_credit,  // exactly one credit is left
  };

  enum class Action : std::uint8_t {
    ignore,
    start,         // start the link, greet the peer, and tell the owner that the channel is open
    queue_notice,  // keep the notice until there is a link
    transmit,      // pass the owner's request to the link
    deliver,       // pass the link's event to the owner
    report,        // tell the owner that the link is lost
    revoke,        // have the link cut the peer off from this process's memory
    flush,         // send the last notice, and start to close the link
    stop,          // end the actor
  };
};

inline constexpr auto channel_table = [] {
  using enum Channel::State;
  using enum Channel::Event;
  using enum Channel::Guard;
  using enum Channel::Action;
  // clang-format off
  return std::to_array<Row<Channel>>({
      {connecting, linked,        always,      start,        open},
      {connecting, notify,        always,      queue_notice, connecting},
      {connecting, lost,          always,      report,       broken},
      {connecting, close,         always,      stop,         closed},

      {open,       put,           last_credit, transmit,     full},
      {open,       put,           always,      transmit,     open},
      {open,       release,       always,      transmit,     open},
      {open,       notify,        always,      transmit,     open},
      {open,       window,        always,      transmit,     open},
      {open,       revoke_access, always,      revoke,       severed},
      {open,       incoming,      always,      deliver,      open},
      {open,       credit,        always,      deliver,      open},
      {open,       lost,          always,      report,       broken},
      {open,       close,         always,      flush,        draining},

      // There is no row for `put`, because an owner that sends without credit has a bug. Notices need no
      // credit.
      {full,       credit,        always,      deliver,      open},
      {full,       release,       always,      transmit,     full},
      {full,       notify,        always,      transmit,     full},
      {full,       window,        always,      transmit,     full},
      {full,       revoke_access, always,      revoke,       severed},
      {full,       incoming,      always,      deliver,      full},
      {full,       lost,          always,      report,       broken},
      {full,       close,         always,      flush,        draining},

      // Notices can still be sent, so that the peer learns why the owner failed.
      {severed,    notify,        always,      transmit,     severed},
      {severed,    incoming,      always,      ignore,       severed},
      {severed,    credit,        always,      ignore,       severed},
      {severed,    lost,          always,      report,       broken},
      {severed,    close,         always,      flush,        draining},

      {draining,   incoming,      always,      ignore,       draining},
      {draining,   credit,        always,      ignore,       draining},
      {draining,   lost,          always,      stop,         closed},

      // The link is kept until `close`, because the owner may still be reading frames in the link's memory.
      {broken,     put,           always,      ignore,       broken},
      {broken,     release,       always,      ignore,       broken},
      {broken,     notify,        always,      ignore,       broken},
      {broken,     window,        always,      ignore,       broken},
      {broken,     revoke_access, always,      ignore,       broken},
      {broken,     incoming,      always,      ignore,       broken},
      {broken,     credit,        always,      ignore,       broken},
      {broken,     lost,          always,      ignore,       broken},
      {broken,     close,         always,      stop,         closed},

      {closed,     incoming,      always,      ignore,       closed},
      {closed,     credit,        always,      ignore,       closed},
      {closed,     lost,          always,      ignore,       closed},
  });
  // clang-format on
}();

using ChannelMachine = Machine<Channel, channel_table>;

}  // namespace troupe::fsm
