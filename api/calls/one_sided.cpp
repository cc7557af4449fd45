// The public calls of a one-sided channel: puts, gets, signals and waits.
#include <fmt/core.h>

#include "api/calls/allocation.hpp"
#include "api/calls/call_builder.hpp"

namespace troupe {

using detail::CallBuilder;

// Helpers that need the private members of `Channel` and `PeerView`.
struct Channel::Calls {
  static const detail::Allocation& window(const Channel& channel) {
    if (!channel.window_)
      throw Error(ErrorCode::invalid_argument,
                  "the channel is empty: it was never opened, or was moved from");
    return *channel.window_;
  }

  // One-sided calls reuse fields of the call's signature: `call` holds the window's id, `count` the offset in
  // bytes, and `root_or_tag` the signal's number.
  static CallBuilder prepare(const Channel& channel, CallKind kind, const CallOptions& options) {
    const std::uint64_t id = window(channel).id();
    CallBuilder call(channel.member_, kind, options);
    call.peer(channel.peer_, "peer");
    call.operation().signature.call = id;
    call.operation().keep_alive = channel.window_;
    return call;
  }

  // Checks that `local` fits into the peer's window at `remote`, and stores the size and the offset.
  static void set_target(const Channel& channel, CallBuilder& call, ConstView local, const char* name,
                         PeerView remote) {
    const View whole = window(channel).view();
    if (remote.window_ != channel.window_.get() || remote.peer_ != channel.peer_ ||
        remote.count_ > whole.count())
      call.throw_invalid("the peer's view is from another channel");
    const TypeLabel label = call.operation().signature.label;
    if (local.count() > 0 && (local.type() != whole.type() || label != window(channel).label())) {
      call.throw_invalid("{} holds {}, but the window holds {}", name, describe(local.type(), label),
                         describe(whole.type(), window(channel).label()));
    }
    const std::size_t offset = whole.count() - remote.count_;
    if (local.count() > remote.count_) {
      call.throw_invalid("{} elements from offset {} lie outside rank {}'s window, which has {}",
                         local.count(), offset, channel.peer_, whole.count());
    }
    call.operation().count = local.count();
    call.operation().signature.count = offset * size_of(whole.type());
  }

  static CallBuilder put(const Channel& channel, ConstView from, PeerView to, const CallOptions& options) {
    CallBuilder call = prepare(channel, CallKind::put, options);
    call.input(from, false, "from");
    set_target(channel, call, from, "from", to);
    return call;
  }

  static CallBuilder prepare_signal(const Channel& channel, CallKind kind, int number,
                                    const CallOptions& options) {
    CallBuilder call = prepare(channel, kind, options);
    if (number < 0 || number >= most_signals)
      call.throw_invalid("the signal's number is {}, but must be from 0 to {}", number, most_signals - 1);
    call.operation().signature.root_or_tag = number;
    return call;
  }
};

PeerView PeerView::at(std::size_t offset) const {
  if (offset > count_) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("offset {} lies outside a view of {} elements of rank {}'s window", offset,
                            count_, peer_));
  }
  return {window_, peer_, count_ - offset};
}

View Channel::local() const { return Calls::window(*this).view(); }
PeerView Channel::remote() const { return {window_.get(), peer_, local().count()}; }

Future<void> Channel::put(ConstView from, PeerView to, const CallOptions& options) {
  return Calls::put(*this, from, to, options).start();
}

Future<void> Channel::get(View to, PeerView from, const CallOptions& options) {
  CallBuilder call = Calls::prepare(*this, CallKind::get, options);
  call.output(to, false, "to");
  Calls::set_target(*this, call, to, "to", from);
  return call.start();
}

Future<void> Channel::put_and_signal(ConstView from, PeerView to, int number, const CallOptions& options) {
  CallBuilder data = Calls::put(*this, from, to, options);
  CallBuilder signal = Calls::prepare_signal(*this, CallKind::signal, number, options);
  detail::TaskPtr task = member_->fail_if_unread_error(CallKind::put);
  if (!task) task = detail::combine({data.launch(), signal.launch()}, detail::collect<void>);
  return detail::Access::wrap<Future<void>>(std::move(task));
}

Future<void> Channel::signal(int number, const CallOptions& options) {
  return Calls::prepare_signal(*this, CallKind::signal, number, options).start();
}

Future<void> Channel::wait(int number, const CallOptions& options) {
  return Calls::prepare_signal(*this, CallKind::wait, number, options).start();
}

Future<Channel> Communicator::open_channel(const std::shared_ptr<detail::Allocation>& window, int peer,
                                           const CallOptions& options) {
  if (!window || !window->belongs_to(member())) {
    throw Error(ErrorCode::invalid_argument, window ? "channel: another communicator allocated the window"
                                                    : "channel: the window is empty");
  }
  const Channel channel(member_, window, peer);
  Future<void> opened = Channel::Calls::prepare(channel, CallKind::channel, options).start();
  return detail::Access::wrap<Future<Channel>>(detail::combine(
      {detail::Access::unwrap(opened)},
      [channel](std::vector<detail::TaskPtr>& /*opened*/) { return std::make_shared<Channel>(channel); }));
}

}  // namespace troupe
