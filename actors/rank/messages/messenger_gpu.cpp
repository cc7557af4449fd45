// The messenger's calls on GPU memory, whose data is staged through host memory (gpu/staged_message.hpp).
//
// A frame must not wait long at the front of a channel, since it blocks those behind it. So a message that
// does not fit in the receive's slots is cleared only when the receive's stream has reached it. Likewise a
// send is announced only when its stream has, so that it holds up no message that was cleared after it.
#include "actors/rank/messages/messenger.hpp"

namespace troupe {

StagedMessage& Messenger::stage(Call& call, const Signature& envelope) {
  const Chunking chunking = chunking_of(call, envelope);
  const std::size_t element = size_of(envelope.type);
  return staged_.try_emplace(&call, call, chunking.total * element, chunking, element).first->second;
}

bool Messenger::holds_clearance(Call& receive, const Signature& envelope) {
  if (stage(receive, envelope).fits_in_slots() || receive.gpu->job->has_started()) return false;
  held_clearances_.emplace_back(&receive, envelope);
  receive.on_match();
  return true;
}

bool Messenger::advance_segments(Stream& stream) {
  const auto [call, envelope] = stream.calls.front();
  StagedMessage& message = staged_.at(call);
  while (!message.is_moved()) {
    if (!message.is_moving()) {
      if (!message.can_move()) return false;
      const std::size_t first_turn = message.begin_move();
      // The receive has truncated the message before this segment.
      if (first_turn >= stream.program.chunking.turns) {
        message.end_move();
        message.post_copies();
        continue;
      }
      stream.executor.begin_turns(*call, stream.program, envelope, first_turn, message.turns());
    }
    if (!stream.executor.advance()) return false;
    // A link may still be sending from the slot that is about to be filled again.
    if (call->signature.kind == CallKind::send) peer_state(call->peer).port.reclaim();
    message.end_move();
    message.post_copies();
  }
  return true;
}

bool Messenger::awaits_gpu(const Stream& stream) const {
  const auto message = staged_.find(stream.calls.front().first);
  return message != staged_.end() && !message->second.is_moving();
}

bool Messenger::finish_staging(Call& call) {
  if (call.signature.kind == CallKind::recv && !call.error) {
    // An eager message has been written to the first slot in one piece.
    const bool is_eager = !staged_.contains(&call);
    StagedMessage& message = stage(call, {.count = call.count, .type = call.signature.type});
    if (is_eager) message.end_move();
    message.post_copies();
    call.on_match();
    if (!message.is_copied()) return false;
  }
  staged_.erase(&call);
  return true;
}

void Messenger::on_stream_progress() {
  for (const auto& [receive, envelope] : std::exchange(held_clearances_, {}))
    clear_to_send(*receive, peer_state(receive->peer), envelope);
  std::vector<Call*> arrived;
  for (auto& [call, message] : staged_) {
    message.post_copies();
    if (call->signature.kind == CallKind::recv && message.is_moved() && message.is_copied())
      arrived.push_back(call);
  }
  for (Call* const call : arrived) finish(*call);
  // NOLINTNEXTLINE(modernize-loop-convert): an update may add a peer
  for (std::size_t index = 0; index < peers_.size(); ++index) on_port_update(peers_[index]->port);
}

}  // namespace troupe
