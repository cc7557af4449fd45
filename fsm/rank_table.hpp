#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

struct Rank {
  enum class State : std::uint8_t { joining, ready, running, draining, failed, recovering, leaving, closed };
  /// `traffic` is anything from a channel, a tick, or a caller's word that starts no call. The rank fires
  /// `done` after each message.
  enum class Event : std::uint8_t { join, call, traffic, done, fault, shrink, leave };
  enum class Guard : std::uint8_t { always, linked, idle, settled, unlinked, never_shrunk, concluded };
  enum class Action : std::uint8_t {
    ignore,
    link_up,
    admit,
    start,
    refuse,
    advance,
    warn_peer,
    fail,
    fail_and_part,
    fail_and_confer,
    confer,
    give_up,
    drain,
    await_close,
    part,
    report,
  };
};

inline constexpr auto rank_table = [] {
  using enum Rank::State;
  using enum Rank::Event;
  using enum Rank::Guard;
  using enum Rank::Action;
  // clang-format off
  return std::to_array<Row<Rank>>({
      // A rank is ready only with its control links open, so that no death goes unseen.
      {joining,    join,    always,       link_up,         joining},
      {joining,    traffic, always,       advance,         joining},
      {joining,    done,    linked,       admit,           ready},
      {joining,    done,    always,       ignore,          joining},
      {joining,    fault,   always,       fail,            failed},
      {joining,    leave,   always,       part,            leaving},

      {ready,      call,    always,       start,           running},
      {ready,      traffic, always,       advance,         ready},
      {ready,      done,    always,       ignore,          ready},
      {ready,      fault,   always,       fail,            failed},
      {ready,      shrink,  always,       fail_and_confer, recovering},
      {ready,      leave,   always,       drain,           draining},

      {running,    call,    always,       start,           running},
      {running,    traffic, always,       advance,         running},
      {running,    done,    idle,         ignore,          ready},
      {running,    done,    always,       ignore,          running},
      {running,    fault,   always,       fail,            failed},
      {running,    shrink,  always,       fail_and_confer, recovering},
      {running,    leave,   always,       drain,           draining},

      {draining,   call,    always,       refuse,          draining},
      {draining,   traffic, always,       advance,         draining},
      {draining,   done,    settled,      part,            leaving},
      {draining,   done,    always,       drain,           draining},
      {draining,   fault,   always,       fail_and_part,   leaving},
      {draining,   shrink,  always,       refuse,          draining},
      {draining,   leave,   always,       await_close,     draining},

      // The first error sticks. Channels stay open, so that a peer who dials late learns the real cause.
      {failed,     call,    always,       refuse,          failed},
      {failed,     traffic, always,       warn_peer,       failed},
      {failed,     done,    always,       ignore,          failed},
      {failed,     fault,   always,       ignore,          failed},
      {failed,     shrink,  never_shrunk, confer,          recovering},
      {failed,     shrink,  always,       refuse,          failed},
      {failed,     leave,   always,       part,            leaving},

      // Whatever the survivors agree on is a new communicator. This one stays failed.
      {recovering, call,    always,       refuse,          recovering},
      {recovering, traffic, always,       warn_peer,       recovering},
      {recovering, done,    concluded,    ignore,          failed},
      {recovering, done,    always,       confer,          recovering},
      {recovering, fault,   always,       give_up,         failed},
      {recovering, shrink,  always,       refuse,          recovering},
      {recovering, leave,   always,       part,            leaving},

      {leaving,    call,    always,       refuse,          leaving},
      {leaving,    traffic, always,       ignore,          leaving},
      {leaving,    done,    unlinked,     report,          closed},
      {leaving,    done,    always,       ignore,          leaving},
      {leaving,    fault,   always,       ignore,          leaving},
      {leaving,    shrink,  always,       refuse,          leaving},
      {leaving,    leave,   always,       await_close,     leaving},

      {closed,     call,    always,       refuse,          closed},
      {closed,     traffic, always,       ignore,          closed},
      {closed,     done,    always,       ignore,          closed},
      {closed,     fault,   always,       ignore,          closed},
      {closed,     shrink,  always,       refuse,          closed},
      {closed,     leave,   always,       report,          closed},
  });
  // clang-format on
}();

using RankMachine = Machine<Rank, rank_table>;

}  // namespace troupe::fsm
