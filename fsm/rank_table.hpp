// The life cycle of the rank actor (actors/rank/rank.hpp), which is one process's member of one communicator.
//
// A rank talks to its peers through channels, which are connections with actors of their own. Its "control
// links" are the channels that carry heartbeats to a few other ranks, its neighbours; together they form the
// "overlay". To "leave" is to close the communicator, which a healthy rank announces with a Goodbye message.
// To "shrink" is to agree with the other survivors of a failure on a new, smaller communicator.
//
// Each row reads: state, event, guard, action, next state. The first row that matches is taken, and an event
// with no row is a bug, which throws (see machine.hpp).
#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

struct Rank {
  /// The states in which all is well come first, and Rank::is_routine relies on that order.
  enum class State : std::uint8_t {
    joining,     // opening the control links to its neighbours
    ready,       // no call is under way
    running,     // at least one call is under way
    draining,    // asked to leave, and finishing the calls under way
    failed,      // every new call gets the first error
    recovering,  // failed, and agreeing with the other survivors on a smaller communicator
    leaving,     // waiting for its channels to close
    closed,
  };

  enum class Event : std::uint8_t {
    join,
    call,     // the program starts a collective, a send, a receive or a one-sided call
    traffic,  // a message from a channel or a timer, or one from the program that starts no call
    done,     // the rank has finished handling a message; it fires this after each
    fault,    // a handler threw, or the program aborted
    shrink,
    leave,
  };

  /// Before a leaving rank closes its channels, it must acknowledge the one-sided puts that peers have made
  /// to it. After an explicit `close`, its peers must also confirm that their last collective matched its
  /// own. `drained` waits for both.
  enum class Guard : std::uint8_t {
    always,
    overlay_open,     // every neighbour has answered on its control link
    idle,             // no call is under way
    drained,          // idle, with every put acknowledged and every required confirmation received
    channels_closed,  // all its channel actors have stopped
    never_shrunk,     // no shrink has been tried yet; a communicator allows only one
    shrink_finished,  // the shrink has succeeded or failed
  };

  enum class Action : std::uint8_t {
    ignore,              // only move to the next state
    open_overlay_links,  // open the control links to the neighbours
    finish_join,         // complete the program's join
    start,               // start the call
    refuse,              // complete the call with an error
    advance,             // handle the message normally
    report_failure,      // serve only the control links, and send the error on each channel that opens
    fail,                // tell all peers the error, and complete every call with it
    fail_and_close,      // `fail`, then `close_failed`
    fail_and_agree,      // `fail`, then `agree`
    agree,               // start or advance the survivors' agreement
    abandon_shrink,      // complete the shrink with the error
    drain,           // cancel unmatched receives, waits and sends to self; once idle, request confirmations
    await_close,     // a second request to leave: complete it when the first completes
    close_channels,  // close every channel with a Goodbye
    close_failed,    // close every channel with the error
    finish_leave,    // complete the requests to leave
  };
};

inline constexpr auto rank_table = [] {
  using enum Rank::State;
  using enum Rank::Event;
  using enum Rank::Guard;
  using enum Rank::Action;
  // clang-format off
  return std::to_array<Row<Rank>>({
      // A rank becomes ready only when its control links are open, so that it would notice any peer's death.
      {joining,    join,    always,          open_overlay_links, joining},
      {joining,    traffic, always,          advance,            joining},
      {joining,    done,    overlay_open,    finish_join,        ready},
      {joining,    done,    always,          ignore,             joining},
      {joining,    fault,   always,          fail,               failed},
      {joining,    leave,   always,          close_channels,     leaving},

      {ready,      call,    always,          start,              running},
      {ready,      traffic, always,          advance,            ready},
      {ready,      done,    always,          ignore,             ready},
      {ready,      fault,   always,          fail,               failed},
      // A program may shrink a healthy communicator, which fails it first.
      {ready,      shrink,  always,          fail_and_agree,     recovering},
      {ready,      leave,   always,          drain,              draining},

      {running,    call,    always,          start,              running},
      {running,    traffic, always,          advance,            running},
      {running,    done,    idle,            ignore,             ready},
      {running,    done,    always,          ignore,             running},
      {running,    fault,   always,          fail,               failed},
      {running,    shrink,  always,          fail_and_agree,     recovering},
      {running,    leave,   always,          drain,              draining},

      {draining,   call,    always,          refuse,             draining},
      {draining,   traffic, always,          advance,            draining},
      {draining,   done,    drained,         close_channels,     leaving},
      {draining,   done,    always,          drain,              draining},
      {draining,   fault,   always,          fail_and_close,     leaving},
      {draining,   shrink,  always,          refuse,             draining},
      {draining,   leave,   always,          await_close,        draining},

      // Only the first error is kept. Channels stay open, so that a peer that dials late learns the real
      // cause.
      {failed,     call,    always,          refuse,             failed},
      {failed,     traffic, always,          report_failure,     failed},
      {failed,     done,    always,          ignore,             failed},
      {failed,     fault,   always,          ignore,             failed},
      {failed,     shrink,  never_shrunk,    agree,              recovering},
      {failed,     shrink,  always,          refuse,             failed},
      {failed,     leave,   always,          close_failed,       leaving},

      // A successful shrink makes a new communicator, with a new actor. This one returns to `failed`.
      {recovering, call,    always,          refuse,             recovering},
      {recovering, traffic, always,          report_failure,     recovering},
      {recovering, done,    shrink_finished, ignore,             failed},
      {recovering, done,    always,          agree,              recovering},
      {recovering, fault,   always,          abandon_shrink,     failed},
      {recovering, shrink,  always,          refuse,             recovering},
      {recovering, leave,   always,          close_failed,       leaving},

      {leaving,    call,    always,          refuse,             leaving},
      {leaving,    traffic, always,          ignore,             leaving},
      {leaving,    done,    channels_closed, finish_leave,       closed},
      {leaving,    done,    always,          ignore,             leaving},
      {leaving,    fault,   always,          ignore,             leaving},
      {leaving,    shrink,  always,          refuse,             leaving},
      {leaving,    leave,   always,          await_close,        leaving},

      {closed,     call,    always,          refuse,             closed},
      {closed,     traffic, always,          ignore,             closed},
      {closed,     done,    always,          ignore,             closed},
      {closed,     fault,   always,          ignore,             closed},
      {closed,     shrink,  always,          refuse,             closed},
      {closed,     leave,   always,          finish_leave,       closed},
  });
  // clang-format on
}();

using RankMachine = Machine<Rank, rank_table>;

}  // namespace troupe::fsm
