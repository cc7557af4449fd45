#include "api/calls/message_batch.hpp"

#include "api/calls/message_builders.hpp"

namespace troupe::detail {

std::shared_ptr<MessageBatch> MessageBatch::of(const std::shared_ptr<Member>& member,
                                               const std::vector<Transfer>& transfers,
                                               const CallOptions& options) {
  auto batch = std::make_shared<MessageBatch>();
  batch->sources_.reserve(transfers.size());
  for (const Transfer& transfer : transfers) {
    const Send* const send = std::get_if<Send>(&transfer);
    const Recv* const recv = std::get_if<Recv>(&transfer);
    CallBuilder call = send != nullptr ? build_send(member, send->in, send->peer, send->tag, options)
                                       : build_recv(member, recv->out, recv->source, recv->tag, options);
    call.type_name(send != nullptr ? send->type_name : recv->type_name);
    batch->sources_.push_back(call.release());
  }
  return batch;
}

std::shared_ptr<MessageBatch> MessageBatch::clone() const {
  auto batch = std::make_shared<MessageBatch>();
  batch->sources_.reserve(sources_.size());
  for (const TaskPtr& task : sources_) batch->sources_.push_back(Operation::make(task->member()));
  batch->copy_arguments(*this);
  return batch;
}

void MessageBatch::copy_arguments(const MessageBatch& prepared) {
  for (std::size_t i = 0; i < sources_.size(); ++i) operation(i).copy_arguments(prepared.operation(i));
}

bool MessageBatch::is_reusable() const {
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    if (sources_[i].use_count() > 1 || !operation(i).state().is_finished()) return false;
  }
  return true;
}

TaskPtr MessageBatch::start(Member& member, std::shared_ptr<MessageBatch> batch) {
  if (TaskPtr failed = member.fail_if_unread_error(CallKind::send)) return failed;
  member.start_together(batch->sources_);
  return batch;
}

void* MessageBatch::take() {
  received_.clear();
  received_.reserve(sources_.size());
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    if (const void* const value = operation(i).take())
      received_.push_back(*static_cast<const Received*>(value));
  }
  return &received_;
}

}  // namespace troupe::detail
