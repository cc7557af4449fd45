// The state machines of a gateway's actors and clients. A gateway is Troupe's message broker, and its code is
// in actors/gateway/. The tables for links between gateways are in gateway_link_tables.hpp.
//
// Each row is {from, event, guard, action, to}. The first row whose guard holds is taken, and the class that
// owns the machine performs the action. The first state of each enum is the initial one.
//
// An entry is a reference to a message, or a marker such as the end of a stream of messages. A channel leads
// to or from another gateway, over a connection called a link. A checkpoint writes the gateway's state to
// disk.
#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

/// A gateway as a whole. While `draining` it delivers the messages that it still has. While `parting` it has
/// written its last checkpoint, and waits for its links to other gateways to close.
struct Gateway {
  enum class State : std::uint8_t { serving, draining, parting, closed };
  /// `attach` is a request that changes the gateway: a new producer, consumer or link, or an edit of the
  /// configuration. A `query` only reads.
  enum class Event : std::uint8_t { attach, query, tick, stop, fault };
  /// Both guards also hold once the state's time limit has passed.
  enum class Guard : std::uint8_t { always, drained, links_closed };
  /// `admit` serves an `attach`, and `restrict` serves it unless it is a producer that would add new work.
  /// `maintain` is the periodic work. `close` writes the last checkpoint and disconnects the clients.
  /// `report` needs no code: the gateway's owner sees the state `closed`, and reports the outcome.
  enum class Action : std::uint8_t {
    ignore,
    admit,
    restrict,
    refuse,
    answer,
    maintain,
    drain,
    close,
    report
  };
};

/// An actor that moves entries out of a producer, a queue, a group of queues or an incoming channel. In each
/// `turn` it alternates between `peek`, which looks for the next entry, and `try_push`, which routes it. It
/// is in `error` after invalid input, or while its channel has no link.
struct Source {
  enum class State : std::uint8_t { idle, peek, try_push, error, closed };
  /// `turn` lets the source run. `found` and `empty` are the results of looking for an entry. `taken` and
  /// `refused` say whether its destinations had room. `empty` in `try_push` means that the entry must stay
  /// for some other reason, such as having no route.
  enum class Event : std::uint8_t { turn, found, empty, taken, refused, fault, recover, close };
  /// `quota_spent` holds once the source has moved as many entries as one turn allows.
  enum class Guard : std::uint8_t { always, quota_spent };
  /// `read` looks for the next entry. `yield` puts the source at the back of the run queue. `report` passes
  /// the error to the source's input, such as a producer, which is then disconnected. `release` drops the
  /// references to the input and the routes.
  enum class Action : std::uint8_t { ignore, read, route, go_idle, yield, wait_for_room, report, release };
};

/// An actor that applies back-pressure for a queue, a consumer or an outgoing channel. It rests in
/// `wait_push`, and is `full` while sources that it `refused` are waiting. `push` is a transient state: the
/// actor fires `done` before its handler returns.
struct Destination {
  enum class State : std::uint8_t { wait_push, push, full, error, closed };
  /// `pushed` says that a source has added entries, and `room` that the destination may no longer be full.
  enum class Event : std::uint8_t { pushed, refused, room, done, fault, recover, close };
  enum class Guard : std::uint8_t { always, has_room, has_waiters };
  /// `publish` makes new entries visible to their reader. `hold` does so too, so that the reader makes room,
  /// and leaves the refused source waiting. `resume` wakes the waiting sources, and `release` also drops the
  /// reference to the queue, consumer or channel.
  enum class Action : std::uint8_t { ignore, publish, hold, resume, release };
};

/// The actor that writes a gateway's state to disk. A snapshot is a checkpoint without the messages. It is
/// held back (`holding`) in the hope that consumers acknowledge those messages, so that they need never be
/// written.
struct Checkpointer {
  enum class State : std::uint8_t { idle, holding, writing, retrying };
  enum class Event : std::uint8_t { poll, written, failed };
  /// - `must_store`: the messages must be written now, because a sync was requested or consumers are too
  ///   slow.
  /// - `snapshot_due`: changes have waited long enough.
  /// - `consumed`: consumers have finished every message that the snapshot leaves out.
  /// - `outdated`: those messages are finished, but had effects that the snapshot lacks, such as results that
  ///   consumers sent. A new snapshot is needed.
  /// - `retry_due`: the delay after a failed write is over.
  enum class Guard : std::uint8_t { always, must_store, snapshot_due, consumed, outdated, retry_due };
  /// `write` writes the held snapshot, and `store` writes a checkpoint with the messages instead.
  /// `notify_parts` tells the queues and clients that their state is on disk.
  enum class Action : std::uint8_t { ignore, snapshot, write, store, notify_parts, back_off };
};

/// A producer's connection, as its gateway sees it. The gateway may promise a producer free slots of its
/// queue in advance. The producer counts those messages as admitted (accepted by the queue) as soon as it has
/// written them. While `draining`, only promised messages are admitted, and while `refusing`, none are.
struct Producer {
  enum class State : std::uint8_t { open, draining, refusing, detached };
  enum class Event : std::uint8_t {
    /// The gateway is stopping, or the producer's connection has ended or is being ended.
    close_admission,
    /// A poll has found that every promised message is in the queue.
    drained,
    detach
  };
  enum class Guard : std::uint8_t { always };
  /// `notify` tells the producer that no more of its messages will be admitted. `release` removes it from its
  /// queue.
  enum class Action : std::uint8_t { ignore, revoke_promise, notify, release };
};

/// How far one consumer has got with the last end-of-stream marker that it was sent. The marker is first
/// `sent`, then `taken` by the application (the program), and `passed` once the program asks for more. The
/// consumer gets messages only in `passed`, so it never prefetches from a stream that its program may not
/// want.
struct StreamEnd {
  enum class State : std::uint8_t { passed, sent, taken };
  /// `take`: the consumer's program has received the end. `ask`: the program is waiting in `receive` again.
  enum class Event : std::uint8_t { send, take, ask };
  enum class Guard : std::uint8_t { always };
  /// These only name what the consumer's code does: it sends the marker, records that the marker was taken,
  /// and goes back to sending messages.
  enum class Action : std::uint8_t { ignore, deliver, count, resume };
};

inline constexpr auto gateway_table = [] {
  using enum Gateway::State;
  using enum Gateway::Event;
  using enum Gateway::Guard;
  using enum Gateway::Action;
  // clang-format off
  return std::to_array<Row<Gateway>>({
      {serving,  attach, always,       admit,    serving},
      {serving,  query,  always,       answer,   serving},
      {serving,  tick,   always,       maintain, serving},
      {serving,  stop,   always,       drain,    draining},
      {serving,  fault,  always,       close,    parting},

      // The gateway still admits what may help it to empty: consumers, edits, and producers whose process
      // also consumes. A second `stop` cuts the drain short.
      {draining, attach, always,       restrict, draining},
      {draining, query,  always,       answer,   draining},
      {draining, tick,   drained,      close,    parting},
      {draining, tick,   always,       maintain, draining},
      {draining, stop,   always,       close,    parting},
      {draining, fault,  always,       close,    parting},

      // The links still carry their last progress reports, so that no peer sends stored messages again.
      {parting,  attach, always,       refuse,   parting},
      {parting,  query,  always,       refuse,   parting},
      {parting,  tick,   links_closed, report,   closed},
      {parting,  tick,   always,       ignore,   parting},
      {parting,  stop,   always,       ignore,   parting},
      {parting,  fault,  always,       report,   closed},

      {closed,   attach, always,       refuse,   closed},
      {closed,   query,  always,       refuse,   closed},
      {closed,   tick,   always,       ignore,   closed},
      {closed,   stop,   always,       ignore,   closed},
      {closed,   fault,  always,       ignore,   closed},
  });
  // clang-format on
}();

inline constexpr auto source_table = [] {
  using enum Source::State;
  using enum Source::Event;
  using enum Source::Guard;
  using enum Source::Action;
  // clang-format off
  return std::to_array<Row<Source>>({
      {idle,     turn,    always,      read,          peek},
      {idle,     fault,   always,      report,        error},
      {idle,     recover, always,      yield,         idle},
      {idle,     close,   always,      release,       closed},

      {peek,     found,   always,      route,         try_push},
      {peek,     empty,   always,      go_idle,       idle},
      {peek,     fault,   always,      report,        error},

      // A message is taken only when all its destinations have room. Until then the source stays in this
      // state.
      {try_push, taken,   quota_spent, yield,         idle},
      {try_push, taken,   always,      read,          peek},
      {try_push, refused, always,      wait_for_room, try_push},
      {try_push, empty,   always,      go_idle,       idle},
      {try_push, turn,    always,      read,          peek},
      {try_push, fault,   always,      report,        error},
      {try_push, recover, always,      yield,         idle},
      {try_push, close,   always,      release,       closed},

      {error,    turn,    always,      ignore,        error},
      {error,    fault,   always,      ignore,        error},
      {error,    recover, always,      yield,         idle},
      {error,    close,   always,      release,       closed},

      {closed,   turn,    always,      ignore,        closed},
      {closed,   fault,   always,      ignore,        closed},
  });
  // clang-format on
}();

inline constexpr auto destination_table = [] {
  using enum Destination::State;
  using enum Destination::Event;
  using enum Destination::Guard;
  using enum Destination::Action;
  // clang-format off
  return std::to_array<Row<Destination>>({
      // A refusal may have waited in the mailbox, so room may have been freed since. The source is then woken
      // at once.
      {wait_push, pushed,  always,      publish, push},
      {wait_push, refused, has_room,    resume,  push},
      {wait_push, refused, always,      hold,    full},
      {wait_push, room,    always,      ignore,  wait_push},
      {wait_push, fault,   always,      ignore,  error},
      {wait_push, recover, always,      ignore,  wait_push},
      {wait_push, close,   always,      release, closed},

      {push,      done,    has_waiters, ignore,  full},
      {push,      done,    always,      ignore,  wait_push},
      {push,      fault,   always,      ignore,  error},

      {full,      pushed,  always,      publish, push},
      {full,      refused, has_room,    resume,  push},
      {full,      refused, always,      hold,    full},
      {full,      room,    always,      resume,  push},
      {full,      fault,   always,      ignore,  error},
      {full,      close,   always,      release, closed},

      // The destination is out of service: it is a channel without a link, or a consumer that is overdue with
      // its acknowledgements. `recover` ends this state. (`wait_push` accepts `recover` too, because it is a
      // new consumer's first event.)
      {error,     pushed,  always,      publish, error},
      {error,     refused, always,      hold,    error},
      {error,     room,    always,      ignore,  error},
      {error,     fault,   always,      ignore,  error},
      {error,     recover, always,      resume,  push},
      {error,     close,   always,      release, closed},

      {closed,    pushed,  always,      ignore,  closed},
      {closed,    refused, always,      resume,  closed},
      {closed,    room,    always,      ignore,  closed},
      {closed,    fault,   always,      ignore,  closed},
  });
  // clang-format on
}();

inline constexpr auto checkpointer_table = [] {
  using enum Checkpointer::State;
  using enum Checkpointer::Event;
  using enum Checkpointer::Guard;
  using enum Checkpointer::Action;
  // clang-format off
  return std::to_array<Row<Checkpointer>>({
      {idle,     poll,    must_store,   store,        writing},
      {idle,     poll,    snapshot_due, snapshot,     holding},
      {idle,     poll,    always,       ignore,       idle},

      // The snapshot is written once consumers have acknowledged every message that it leaves out.
      {holding,  poll,    consumed,     write,        writing},
      {holding,  poll,    must_store,   store,        writing},
      {holding,  poll,    outdated,     snapshot,     holding},
      {holding,  poll,    always,       ignore,       holding},

      // The checkpointer is not polled while a write is under way.
      {writing,  written, always,       notify_parts, idle},
      {writing,  failed,  always,       back_off,     retrying},

      // Each retry takes a new checkpoint, because consumers may have taken the messages that did not fit on
      // the disk.
      {retrying, poll,    retry_due,    store,        writing},
      {retrying, poll,    always,       ignore,       retrying},
  });
  // clang-format on
}();

inline constexpr auto producer_table = [] {
  using enum Producer::State;
  using enum Producer::Event;
  using enum Producer::Guard;
  using enum Producer::Action;
  // clang-format off
  return std::to_array<Row<Producer>>({
      // Admission always closes before a producer is detached, so that the promise cannot be used any more.
      {open,     close_admission, always, revoke_promise, draining},

      // Messages that were written before the promise was revoked must still get in. The producer is notified
      // only after that, so that it knows exactly which of its sends have failed.
      {draining, close_admission, always, ignore,         draining},
      {draining, drained,         always, notify,         refusing},
      {draining, detach,          always, release,        detached},

      // The producer stays attached while it is connected, to learn which messages are stored, and what
      // became of them.
      {refusing, close_admission, always, ignore,         refusing},
      {refusing, drained,         always, ignore,         refusing},
      {refusing, detach,          always, release,        detached},
  });
  // clang-format on
}();

inline constexpr auto stream_end_table = [] {
  using enum StreamEnd::State;
  using enum StreamEnd::Event;
  using enum StreamEnd::Guard;
  using enum StreamEnd::Action;
  // clang-format off
  return std::to_array<Row<StreamEnd>>({
      {passed, send, always, deliver, sent},
      {passed, ask,  always, ignore,  passed},

      // A `receive` that has fetched the end may still be cancelled, so the end counts only once the program
      // has it.
      {sent,   take, always, count,   taken},
      {sent,   ask,  always, ignore,  sent},

      {taken,  ask,  always, resume,  passed},
  });
  // clang-format on
}();

using ProducerMachine = Machine<Producer, producer_table>;
using StreamEndMachine = Machine<StreamEnd, stream_end_table>;
using CheckpointerMachine = Machine<Checkpointer, checkpointer_table>;
using GatewayMachine = Machine<Gateway, gateway_table>;
using SourceMachine = Machine<Source, source_table>;
using DestinationMachine = Machine<Destination, destination_table>;

}  // namespace troupe::fsm
