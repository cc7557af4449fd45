// The public calls for point-to-point messages.
#include "api/calls/message_batch.hpp"
#include "api/calls/message_builders.hpp"

namespace troupe {

/// Keeps a matched probe's message from other receives, for as long as it lives.
class detail::MessageClaim {
 public:
  explicit MessageClaim(const std::shared_ptr<Member>& owner) : member(owner), id(owner->next_claim_id()) {}
  MessageClaim(const MessageClaim&) = delete;
  MessageClaim& operator=(const MessageClaim&) = delete;
  ~MessageClaim() {
    if (!member->fork_guard.inherited()) member->tell(ReleaseClaim{id});
  }

  const std::shared_ptr<Member> member;
  const std::uint64_t id;
};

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
  auto claim = std::make_shared<const detail::MessageClaim>(member_);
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
