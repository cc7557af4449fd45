#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

struct Channel {
  enum class State : std::uint8_t { connecting, open, full, severed, draining, broken, closed };
  /// `window` is any operation on a window that takes no slot.
  enum class Event : std::uint8_t {
    linked,
    put,
    release,
    notify,
    window,
    revoke_access,
    close,
    incoming,
    credit,
    lost
  };
  enum class Guard : std::uint8_t { always, last_credit };
  enum class Action : std::uint8_t { ignore, start, hold, transmit, deliver, report, cut, flush, stop };
};

inline constexpr auto channel_table = [] {
  using enum Channel::State;
  using enum Channel::Event;
  using enum Channel::Guard;
  using enum Channel::Action;
  // clang-format off
  return std::to_array<Row<Channel>>({
      {connecting, linked,   always,      start,    open},
      {connecting, notify,   always,      hold,     connecting},
      {connecting, lost,     always,      report,   broken},
      {connecting, close,    always,      stop,     closed},

      {open,       put,      last_credit, transmit, full},
      {open,       put,      always,      transmit, open},
      {open,       release,  always,      transmit, open},
      {open,       notify,   always,      transmit, open},
      {open,       window,   always,      transmit, open},
      {open,       revoke_access,    always,      cut,      severed},
      {open,       incoming, always,      deliver,  open},
      {open,       credit,   always,      deliver,  open},
      {open,       lost,     always,      report,   broken},
      {open,       close,    always,      flush,    draining},

      // No row for put: an owner that sends without credit has a bug. Notices need none.
      {full,       credit,   always,      deliver,  open},
      {full,       release,  always,      transmit, full},
      {full,       notify,   always,      transmit, full},
      {full,       window,   always,      transmit, full},
      {full,       revoke_access,    always,      cut,      severed},
      {full,       incoming, always,      deliver,  full},
      {full,       lost,     always,      report,   broken},
      {full,       close,    always,      flush,    draining},

      // The owner has failed. Notices still pass, so that the peer learns why.
      {severed,    notify,   always,      transmit, severed},
      {severed,    incoming, always,      ignore,   severed},
      {severed,    credit,   always,      ignore,   severed},
      {severed,    lost,     always,      report,   broken},
      {severed,    close,    always,      flush,    draining},

      {draining,   incoming, always,      ignore,   draining},
      {draining,   credit,   always,      ignore,   draining},
      {draining,   lost,     always,      stop,     closed},

      // The slots stay mapped until close, since the owner may still be reading frames that had arrived.
      {broken,     put,      always,      ignore,   broken},
      {broken,     release,  always,      ignore,   broken},
      {broken,     notify,   always,      ignore,   broken},
      {broken,     window,   always,      ignore,   broken},
      {broken,     revoke_access,    always,      ignore,   broken},
      {broken,     incoming, always,      ignore,   broken},
      {broken,     credit,   always,      ignore,   broken},
      {broken,     lost,     always,      ignore,   broken},
      {broken,     close,    always,      stop,     closed},

      {closed,     incoming, always,      ignore,   closed},
      {closed,     credit,   always,      ignore,   closed},
      {closed,     lost,     always,      ignore,   closed},
  });
  // clang-format on
}();

using ChannelMachine = Machine<Channel, channel_table>;

}  // namespace troupe::fsm
