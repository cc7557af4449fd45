// The state machines of the two ends of a gateway channel, which carries messages one way between two
// gateways (message brokers). A link is the network connection that a channel uses at the moment. The classes
// in actors/gateway/peers/ fire the events and perform the actions. Each row is {from, event, guard, action,
// to}, and the first state of each enum is the initial one.
//
// The sending gateway dials. It keeps its messages in a queue, the outbox, which numbers them with serials.
// On each new link it sends a handshake with the outbox's random id, and the receiver echoes that handshake.
// Only then do messages flow. The sender keeps every message until the receiver has committed it (synced it
// to disk, or seen a consumer acknowledge it). So either end may drop a link at any time: the next link
// resends what is uncommitted, and the receiver drops the serials that it already has.
#pragma once

#include "fsm/machine.hpp"

namespace troupe::fsm {

/// The end that dials and sends. It has no final state: after `close` its owner stops firing `timer`.
struct ChannelSender {
  enum class State : std::uint8_t { disconnected, dialing, handshaking, connected };
  enum class Event : std::uint8_t {
    /// The retry delay or the dial's timeout has passed. The timer does not run while there is a link.
    timer,
    dial_succeeded,
    dial_failed,
    /// The link is ready to carry data.
    opened,
    /// The receiver has echoed the handshake.
    handshake,
    /// The link has failed or gone silent, the peer has closed it, or its configured address has changed.
    lost,
    /// The gateway is stopping, or the channel was removed from its configuration.
    close
  };
  enum class Guard : std::uint8_t { always };
  /// `redial` replaces a dial that got no answer. `back_off` schedules the next dial. `retry` drops the link
  /// and backs off, and `warn_and_retry` also logs a warning. `resume` starts sending from the outbox.
  enum class Action : std::uint8_t {
    ignore,
    dial,
    redial,
    back_off,
    send_handshake,
    resume,
    retry,
    warn_and_retry,
    drop_link
  };
};

/// The end that accepts links and receives.
struct ChannelReceiver {
  enum class State : std::uint8_t { disconnected, handshaking, connected };
  enum class Event : std::uint8_t {
    /// The gateway has accepted a link for this channel.
    accepted,
    /// The sender's handshake has arrived.
    handshake,
    /// The link has failed or gone silent, the peer has closed it, or the peer has sent invalid data.
    lost,
    /// This end gives the link up: a new link replaces it, the gateway is stopping, or the channel is
    /// removed.
    close
  };
  enum class Guard : std::uint8_t { always };
  /// `resume` echoes the handshake and starts reading. `suspend` drops the link and waits for the next.
  enum class Action : std::uint8_t { ignore, resume, suspend, drop_link };
};

inline constexpr auto channel_sender_table = [] {
  using enum ChannelSender::State;
  using enum ChannelSender::Event;
  using enum ChannelSender::Guard;
  using enum ChannelSender::Action;
  // clang-format off
  return std::to_array<Row<ChannelSender>>({
      {disconnected, timer,          always, dial,           dialing},
      {disconnected, close,          always, ignore,         disconnected},

      // A peer may be down for any length of time, so the sender never gives up. A dial that gets no answer
      // is replaced by a new one. A dial reports its result only if it is the latest and the sender is still
      // in this state, which is why no other state has rows for those events.
      {dialing,      dial_succeeded, always, ignore,         handshaking},
      {dialing,      dial_failed,    always, back_off,       disconnected},
      {dialing,      timer,          always, redial,         dialing},
      {dialing,      close,          always, ignore,         disconnected},

      // No message is sent yet, because the receiver must first learn whose serials these are. Otherwise it
      // could take the messages of a sender that has lost its state for duplicates.
      {handshaking,  opened,         always, send_handshake, handshaking},
      {handshaking,  handshake,      always, resume,         connected},
      {handshaking,  lost,           always, retry,          disconnected},
      {handshaking,  close,          always, drop_link,      disconnected},

      // Leaving this state returns all uncommitted messages to the outbox, to be sent again on the next link.
      // Only the loss of a link that worked is logged as a warning, so that retries do not flood the log.
      {connected,    lost,           always, warn_and_retry, disconnected},
      {connected,    close,          always, drop_link,      disconnected},
  });
  // clang-format on
}();

inline constexpr auto channel_receiver_table = [] {
  using enum ChannelReceiver::State;
  using enum ChannelReceiver::Event;
  using enum ChannelReceiver::Guard;
  using enum ChannelReceiver::Action;
  // clang-format off
  return std::to_array<Row<ChannelReceiver>>({
      // A sender dials only after it has given up its old link, which this end may not have noticed yet. So a
      // new link always wins: the receiver fires `close` before `accepted`.
      {disconnected, accepted,  always, ignore,    handshaking},
      {disconnected, close,     always, ignore,    disconnected},

      // Nothing is read or reported yet, because the handshake decides whether the last serial that the
      // receiver remembers belongs to this sender.
      {handshaking,  handshake, always, resume,    connected},
      {handshaking,  lost,      always, suspend,   disconnected},
      {handshaking,  close,     always, drop_link, disconnected},

      // Leaving this state discards a partly read message, which the sender will send again. `suspend` also
      // stops the actor that moves the received messages into a queue, until the next `resume`.
      {connected,    lost,      always, suspend,   disconnected},
      {connected,    close,     always, drop_link, disconnected},
  });
  // clang-format on
}();

using ChannelSenderMachine = Machine<ChannelSender, channel_sender_table>;
using ChannelReceiverMachine = Machine<ChannelReceiver, channel_receiver_table>;

}  // namespace troupe::fsm
