// The states of the connection between two processes, and of each of its streams (sockets). A connection
// outlives its streams: one that breaks is replaced, and what it lost is sent again.
// transport/connection/supervisor.cpp fires the events and carries out the actions.
//
// Each row reads: state, event, guard, action, next state. The first row that matches is taken, and an event
// with no row is a bug, which throws (see machine.hpp).
#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

struct Connection {
  enum class State : std::uint8_t {
    connecting,    // There has been no stream yet.
    open,          // There is at least one stream.
    reconnecting,  // Every stream has been lost.
    ended,
  };
  enum class Event : std::uint8_t {
    stream_added,
    stream_broken,  // A stream was reset, went silent, or carried data that had been changed.
    stream_closed,  // A stream was closed in good order: by the peer as it ends, or by a proxy on the way.
    dial_failed,    // Dialling failed in a way that retrying would not mend, such as a refusal.
    timeout,        // There has been no stream, and no RDMA either, for too long.
    aborted,        // The peer broke the protocol, or no longer has its end of the connection.
  };
  enum class Guard : std::uint8_t {
    always,
    has_streams,  // Another stream remains.
    resumable,    // The connection is over TCP between ranks. Gateways resume their channels themselves.
  };
  enum class Action : std::uint8_t {
    ignore,
    open,          // Wake those who wait for the connection, and dial its other paths.
    redial,        // Replace the stream.
    start_outage,  // Replace the stream, and start the timeout.
    end,           // End every channel.
  };
};

inline constexpr auto connection_table = [] {
  using S = Connection::State;
  using A = Connection::Action;
  using enum Connection::Event;
  using enum Connection::Guard;
  // clang-format off
  return std::to_array<Row<Connection>>({
      {S::connecting,   stream_added,  always,      A::open,         S::open},
      {S::connecting,   dial_failed,   always,      A::end,          S::ended},
      {S::connecting,   aborted,       always,      A::end,          S::ended},

      // While one stream works, a failure to dial another says nothing about the peer.
      {S::open,         stream_added,  always,      A::ignore,       S::open},
      {S::open,         stream_broken, has_streams, A::redial,       S::open},
      {S::open,         stream_broken, resumable,   A::start_outage, S::reconnecting},
      {S::open,         stream_broken, always,      A::end,          S::ended},
      {S::open,         stream_closed, has_streams, A::redial,       S::open},
      {S::open,         stream_closed, always,      A::end,          S::ended},
      {S::open,         dial_failed,   always,      A::ignore,       S::open},
      {S::open,         aborted,       always,      A::end,          S::ended},

      {S::reconnecting, stream_added,  always,      A::ignore,       S::open},
      {S::reconnecting, dial_failed,   always,      A::end,          S::ended},
      {S::reconnecting, timeout,       always,      A::end,          S::ended},
      {S::reconnecting, aborted,       always,      A::end,          S::ended},

      {S::ended,        aborted,       always,      A::ignore,       S::ended},
  });
  // clang-format on
}();

using ConnectionMachine = Machine<Connection, connection_table>;

/// The place for one stream of a connection, which both ends know by the same path and index. Either end may
/// dial to fill it.
struct StreamSlot {
  enum class State : std::uint8_t { empty, dialling, filled };
  enum class Event : std::uint8_t {
    wanted,     // This end wants a stream here.
    request,    // The peer has dialled one.
    connected,  // One end's dial has been accepted.
    lost,       // The stream has been lost.
    gave_up,    // This end has stopped dialling a stream that it can do without.
  };
  enum class Guard : std::uint8_t {
    always,
    lower_rank,  // This end's rank is lower than its peer's.
    resumable,   // As for the connection.
  };
  enum class Action : std::uint8_t {
    ignore,
    dial,     // Keep dialling until the slot is filled.
    accept,   // Answer that the peer's socket will be used. `connected` follows.
    decline,  // Answer that this end's own socket is the one to keep.
    attach,   // Add the stream to the connection.
    replace,  // Reset the slot's old stream, and add the new one.
  };
};

inline constexpr auto stream_slot_table = [] {
  using enum StreamSlot::State;
  using enum StreamSlot::Event;
  using enum StreamSlot::Guard;
  using enum StreamSlot::Action;
  // clang-format off
  return std::to_array<Row<StreamSlot>>({
      {empty,    wanted,    always,     dial,    dialling},
      {empty,    request,   always,     accept,  empty},
      {empty,    connected, always,     attach,  filled},

      // When both ends dial at once, the lower rank's socket is kept.
      {dialling, wanted,    always,     ignore,  dialling},
      {dialling, request,   lower_rank, decline, dialling},
      {dialling, request,   always,     accept,  dialling},
      {dialling, connected, always,     attach,  filled},
      {dialling, gave_up,   always,     ignore,  empty},

      // A TCP reset may reach only one end. So if the peer dials again, the stream is dead even if it looks
      // healthy here. A Unix socket cannot be replaced, and the request is one that crossed this end's own.
      {filled,   wanted,    always,     ignore,  filled},
      {filled,   request,   resumable,  accept,  filled},
      {filled,   request,   always,     decline, filled},
      {filled,   connected, always,     replace, filled},
      {filled,   lost,      always,     ignore,  empty},
  });
  // clang-format on
}();

using StreamSlotMachine = Machine<StreamSlot, stream_slot_table>;

}  // namespace troupe::fsm
