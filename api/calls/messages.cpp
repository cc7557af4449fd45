// The public calls for point-to-point messages.
#include "api/calls/message_batch.hpp"
#include "api/calls/message_builders.hpp"

namespace troupe {

/// Keeps a matched probe's message from other receives, for as long as it lives.
class detail::MessageClaim {
 public:
  MessageClaim(std::shared_ptr<Member> owner, std::uint64_t claim) : member(std::move(owner)), id(claim) {}
  MessageClaim(const MessageClaim&) = delete;
  MessageClaim& operator=(const MessageClaim&) = delete;
  ~MessageClaim() {
    if (!member->fork_guard.inherited()) member->tell(ReleaseClaim{id});
  }

  const std::shared_ptr<Member> member;
  const std::uint64_t id;
};

namespace {

// Implements `try_probe`, and `try_matched_probe` if `claim` is not 0.
std::optional<Probed> probe_now(const std::shared_ptr<detail::Member>& member, int source, int tag,
                                std::uint64_t claim) {
  const CallKind kind = claim != 0 ? CallKind::matched_probe : CallKind::probe;
  detail::CallBuilder call(member, kind, {});
  call.match(source, tag);
  if (const detail::TaskPtr failed = member->fail_if_unread_error(kind)) failed->take();
  detail::Operation& operation = call.operation();
  operation.signature.call = claim;
  member->driver().poll();
  member->start_with(TryProbe{&operation});
  const detail::TaskPtr task = call.mark_started();
  const Probed& probed = *static_cast<const Probed*>(operation.get());
  return probed.source >= 0 ? std::optional(probed) : std::nullopt;
}

}  // namespace

[[gnu::flatten]] Future<void> Communicator::send(const ConstBuffer& in, int peer, int tag,
                                                 const CallOptions& options) {
  return detail::build_send(member(), in, peer, tag, options).start();
}

[[gnu::flatten]] Future<Received> Communicator::recv(const Buffer& out, int source, int tag,
                                                     const CallOptions& options) {
  return detail::build_recv(member(), out, source, tag, options).start<Received>();
}

Future<Probed> Communicator::probe(int source, int tag, const CallOptions& options) {
  detail::CallBuilder call(member(), CallKind::probe, options);
  call.match(source, tag);
  return call.start<Probed>();
}

Future<MatchedMessage> Communicator::matched_probe(int source, int tag, const CallOptions& options) {
  detail::CallBuilder call(member(), CallKind::matched_probe, options);
  call.match(source, tag);
  auto claim = std::make_shared<const detail::MessageClaim>(member_, member_->next_claim_id());
  call.operation().signature.call = claim->id;
  // The operation holds the claim too, so that it cannot end before the probe has.
  call.operation().keep_alive = claim;
  Future<Probed> probed = call.start<Probed>();
  const auto collect = [claim = std::move(claim)](std::vector<detail::TaskPtr>& finished) -> detail::Value {
    return std::make_shared<MatchedMessage>(
        MatchedMessage(*static_cast<Probed*>(finished[0]->take()), claim));
  };
  return detail::Access::wrap<Future<MatchedMessage>>(
      detail::combine({detail::Access::unwrap(probed)}, collect));
}

std::optional<Probed> Communicator::try_probe(int source, int tag) {
  return probe_now(member(), source, tag, 0);
}

std::optional<MatchedMessage> Communicator::try_matched_probe(int source, int tag) {
  const std::uint64_t claim = member()->next_claim_id();
  const std::optional<Probed> probed = probe_now(member_, source, tag, claim);
  if (!probed) return std::nullopt;
  return MatchedMessage(*probed, std::make_shared<const detail::MessageClaim>(member_, claim));
}

Future<Received> Communicator::recv(const Buffer& out, MatchedMessage message, const CallOptions& options) {
  if (!message.valid() || message.claim_->member != member()) {
    throw Error(ErrorCode::invalid_argument, message.valid()
                                                 ? "recv: the message is from another communicator"
                                                 : "recv: the matched message is empty");
  }
  detail::CallBuilder call = detail::build_recv(member_, out, message.source, message.tag, options);
  call.operation().signature.call = message.claim_->id;
  // The rank gets the receive before `message` ends the claim, since one thread's messages keep their order.
  return call.start<Received>();
}

Future<std::vector<Received>> Communicator::batch(const std::vector<Transfer>& transfers,
                                                  const CallOptions& options) {
  return detail::Access::wrap<Future<std::vector<Received>>>(
      detail::MessageBatch::start(*member(), detail::MessageBatch::of(member(), transfers, options)));
}

}  // namespace troupe
