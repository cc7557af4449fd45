#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

struct Gateway {
  enum class State : std::uint8_t { serving, draining, parting, closed };
  /// `attach` is a producer, a consumer, a link or a change; `query` alters nothing.
  enum class Event : std::uint8_t { attach, query, tick, stop, fault };
  enum class Guard : std::uint8_t { always, drained, unlinked };
  enum class Action : std::uint8_t { ignore, admit, restrict, refuse, answer, check, drain, part, report };
};

struct Source {
  enum class State : std::uint8_t { idle, peek, try_push, error, closed };
  enum class Event : std::uint8_t { turn, found, empty, taken, refused, fault, recover, close };
  enum class Guard : std::uint8_t { always, quota_spent };
  enum class Action : std::uint8_t { ignore, look, deal, rest, yield, wait, report, release };
};

struct Destination {
  enum class State : std::uint8_t { wait_push, push, full, error, closed };
  /// `room` says that it may no longer be full. It fires `done` after each message that leaves it in `push`.
  enum class Event : std::uint8_t { pushed, refused, room, done, fault, recover, close };
  enum class Guard : std::uint8_t { always, has_room, has_waiters };
  enum class Action : std::uint8_t { ignore, publish, hold, resume, release };
};

struct Checkpointer {
  enum class State : std::uint8_t { idle, holding, writing, retrying };
  enum class Event : std::uint8_t { poll, written, failed };
  enum class Guard : std::uint8_t { always, must_store, snapshot_due, consumed, outdated, retry_due };
  enum class Action : std::uint8_t { ignore, snapshot, write, store, announce, back_off };
};

/// A producer's connection, as its gateway sees it. The gateway may promise a producer free slots of its
/// queue in advance. The producer counts those messages as admitted as soon as it has written them.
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
  enum class Action : std::uint8_t { ignore, revoke_promise, notify, release };
};

/// How far one consumer has come with the last end of a stream that it was sent.
struct StreamEnd {
  enum class State : std::uint8_t { passed, sent, taken };
  enum class Event : std::uint8_t { send, take, ask };
  enum class Guard : std::uint8_t { always };
  enum class Action : std::uint8_t { ignore, deliver, count, resume };
};

inline constexpr auto gateway_table = [] {
  using enum Gateway::State;
  using enum Gateway::Event;
  using enum Gateway::Guard;
  using enum Gateway::Action;
  // clang-format off
  return std::to_array<Row<Gateway>>({
      {serving,  attach, always,   admit,    serving},
      {serving,  query,  always,   answer,   serving},
      {serving,  tick,   always,   check,    serving},
      {serving,  stop,   always,   drain,    draining},
      {serving,  fault,  always,   part,     parting},

      // It still takes what may help it to empty: consumers, workers and changes.
      {draining, attach, always,   restrict, draining},
      {draining, query,  always,   answer,   draining},
      {draining, tick,   drained,  part,     parting},
      {draining, tick,   always,   check,    draining},
      {draining, stop,   always,   part,     parting},
      {draining, fault,  always,   part,     parting},

      // Its links carry their last settlements, so that no peer sends those messages again.
      {parting,  attach, always,   refuse,   parting},
      {parting,  query,  always,   refuse,   parting},
      {parting,  tick,   unlinked, report,   closed},
      {parting,  tick,   always,   ignore,   parting},
      {parting,  stop,   always,   ignore,   parting},
      {parting,  fault,  always,   report,   closed},

      {closed,   attach, always,   refuse,   closed},
      {closed,   query,  always,   refuse,   closed},
      {closed,   tick,   always,   ignore,   closed},
      {closed,   stop,   always,   ignore,   closed},
      {closed,   fault,  always,   ignore,   closed},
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
      {idle,     turn,    always,      look,    peek},
      {idle,     fault,   always,      report,  error},
      {idle,     recover, always,      yield,   idle},
      {idle,     close,   always,      release, closed},

      {peek,     found,   always,      deal,    try_push},
      {peek,     empty,   always,      rest,    idle},
      {peek,     fault,   always,      report,  error},

      // A message leaves only when all its destinations have room. Until then the source stays here.
      {try_push, taken,   quota_spent, yield,   idle},
      {try_push, taken,   always,      look,    peek},
      {try_push, refused, always,      wait,    try_push},
      {try_push, empty,   always,      rest,    idle},
      {try_push, turn,    always,      look,    peek},
      {try_push, fault,   always,      report,  error},
      {try_push, recover, always,      yield,   idle},
      {try_push, close,   always,      release, closed},

      {error,    turn,    always,      ignore,  error},
      {error,    fault,   always,      ignore,  error},
      {error,    recover, always,      yield,   idle},
      {error,    close,   always,      release, closed},

      {closed,   turn,    always,      ignore,  closed},
      {closed,   fault,   always,      ignore,  closed},
      {closed,   recover, always,      ignore,  closed},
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
      // Room may have come while the refusal was in the mail.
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
      {full,      recover, always,      resume,  push},
      {full,      close,   always,      release, closed},

      // A channel without a link, or a consumer that is overdue.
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
      {closed,    recover, always,      ignore,  closed},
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
      {idle,     poll,    must_store,   store,    writing},
      {idle,     poll,    snapshot_due, snapshot, holding},
      {idle,     poll,    always,       ignore,   idle},

      // A snapshot has no payloads. It is written once consumers have acknowledged all that it would need.
      {holding,  poll,    consumed,     write,    writing},
      {holding,  poll,    must_store,   store,    writing},
      {holding,  poll,    outdated,     snapshot, holding},
      {holding,  poll,    always,       ignore,   holding},

      {writing,  poll,    always,       ignore,   writing},
      {writing,  written, always,       announce, idle},
      {writing,  failed,  always,       back_off, retrying},

      // Each try starts afresh, since consumers may have taken what did not fit on the disk.
      {retrying, poll,    retry_due,    store,    writing},
      {retrying, poll,    always,       ignore,   retrying},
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

      // The producer stays attached while it is connected, to learn which messages are stored and settled.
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

      // A receive that holds the end may yet be cancelled, so only the program's taking it counts.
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
