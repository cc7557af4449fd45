// Prepared calls. A start copies the stored arguments into an operation, and gives that to the rank actor.
#include "api/calls/collective_builders.hpp"
#include "api/calls/message_batch.hpp"
#include "api/calls/message_builders.hpp"

namespace troupe {
namespace detail {

/// Holds either one operation or a batch, which is never started itself.
class PreparedCall {
 public:
  explicit PreparedCall(CallBuilder call) : member_(call.operation().member()), operation_(call.release()) {}
  PreparedCall(MemberPtr member, std::shared_ptr<const MessageBatch> batch)
      : member_(std::move(member)), batch_(std::move(batch)) {}

  TaskPtr start() {
    member_->fork_guard.throw_if_inherited();
    if (batch_) return start_batch();
    if (TaskPtr failed = member_->fail_if_unread_error(operation_->signature.kind)) return failed;
    std::shared_ptr<Operation> operation = Operation::make(member_);
    operation->copy_arguments(*operation_);
    return member_->start(std::move(operation));
  }

 private:
  // The last start's task is used again if its future is gone. Copying the pointer first synchronises with
  // the thread that dropped the future.
  [[gnu::noinline]] TaskPtr start_batch() {
    std::shared_ptr<MessageBatch> batch = last_batch_;
    if (batch.use_count() == 2 && batch->is_reusable()) {
      batch->copy_arguments(*batch_);
    } else {
      batch = last_batch_ = batch_->clone();
    }
    return MessageBatch::start(*member_, std::move(batch));
  }

  MemberPtr member_;
  std::shared_ptr<const Operation> operation_;
  std::shared_ptr<const MessageBatch> batch_;
  std::shared_ptr<MessageBatch> last_batch_;
};

[[gnu::flatten]] TaskPtr start(PreparedCall& call) { return call.start(); }

void throw_empty_prepared_call() {
  throw Error(ErrorCode::invalid_argument,
              "the prepared call is empty: it was never prepared, or was moved from");
}

}  // namespace detail

namespace {

std::shared_ptr<detail::PreparedCall> store(detail::CallBuilder call) {
  return std::make_shared<detail::PreparedCall>(std::move(call));
}

}  // namespace

Preparer Communicator::prepare() const { return Preparer(member()); }

Prepared<void> Preparer::barrier(const CallOptions& options) {
  return Prepared<void>(store({member_, CallKind::barrier, options}));
}

Prepared<void> Preparer::broadcast(const Buffer& buffer, int root, const CallOptions& options) {
  return Prepared<void>(store(build_broadcast(member_, buffer, root, options)));
}

Prepared<void> Preparer::all_reduce(const ConstBuffer& in, const Buffer& out, const Operator& op,
                                    const CallOptions& options) {
  return Prepared<void>(store(build_all_reduce(member_, in, out, op, options)));
}

Prepared<void> Preparer::reduce(const ConstBuffer& in, const Buffer& out, const Operator& op, int root,
                                const CallOptions& options) {
  return Prepared<void>(store(build_reduce(member_, in, out, op, root, options)));
}

Prepared<void> Preparer::scan(const ConstBuffer& in, const Buffer& out, const Operator& op,
                              const CallOptions& options) {
  return Prepared<void>(store(build_scan(member_, CallKind::scan, in, out, op, options)));
}

Prepared<void> Preparer::exclusive_scan(const ConstBuffer& in, const Buffer& out, const Operator& op,
                                        const CallOptions& options) {
  return Prepared<void>(store(build_scan(member_, CallKind::exclusive_scan, in, out, op, options)));
}

Prepared<void> Preparer::all_gather(const ConstBuffer& in, const Buffer& out, const CallOptions& options) {
  return Prepared<void>(store(build_all_gather(member_, in, out, options)));
}

Prepared<void> Preparer::all_gatherv(const ConstBuffer& in, const Buffer& out, const Partition& out_parts,
                                     const CallOptions& options) {
  return Prepared<void>(store(build_all_gatherv(member_, in, out, out_parts, options)));
}

Prepared<void> Preparer::gather(const ConstBuffer& in, const Buffer& out, int root,
                                const CallOptions& options) {
  return Prepared<void>(store(build_gather(member_, in, out, root, options)));
}

Prepared<void> Preparer::gatherv(const ConstBuffer& in, const Buffer& out, const Partition& out_parts,
                                 int root, const CallOptions& options) {
  return Prepared<void>(store(build_gatherv(member_, in, out, out_parts, root, options)));
}

Prepared<void> Preparer::reduce_scatter(const ConstBuffer& in, const Buffer& out, const Operator& op,
                                        const CallOptions& options) {
  return Prepared<void>(store(build_reduce_scatter(member_, in, out, op, options)));
}

Prepared<void> Preparer::reduce_scatterv(const ConstBuffer& in, const Partition& in_parts, const Buffer& out,
                                         const Operator& op, const CallOptions& options) {
  return Prepared<void>(store(build_reduce_scatterv(member_, in, in_parts, out, op, options)));
}

Prepared<void> Preparer::scatter(const ConstBuffer& in, const Buffer& out, int root,
                                 const CallOptions& options) {
  return Prepared<void>(store(build_scatter(member_, in, out, root, options)));
}

Prepared<void> Preparer::scatterv(const ConstBuffer& in, const Partition& in_parts, const Buffer& out,
                                  int root, const CallOptions& options) {
  return Prepared<void>(store(build_scatterv(member_, in, in_parts, out, root, options)));
}

Prepared<void> Preparer::all_to_all(const ConstBuffer& in, const Buffer& out, const CallOptions& options) {
  return Prepared<void>(store(build_all_to_all(member_, in, out, options)));
}

Prepared<void> Preparer::all_to_allv(const ConstBuffer& in, const Partition& in_parts, const Buffer& out,
                                     const Partition& out_parts, const CallOptions& options) {
  return Prepared<void>(store(build_all_to_allv(member_, in, in_parts, out, out_parts, options)));
}

Prepared<void> Preparer::send(const ConstBuffer& in, int peer, int tag, const CallOptions& options) {
  return Prepared<void>(store(build_send(member_, in, peer, tag, options)));
}

Prepared<Received> Preparer::recv(const Buffer& out, int source, int tag, const CallOptions& options) {
  return Prepared<Received>(store(build_recv(member_, out, source, tag, options)));
}

Prepared<std::vector<Received>> Preparer::batch(const std::vector<Transfer>& transfers,
                                                const CallOptions& options) {
  return Prepared<std::vector<Received>>(
      std::make_shared<detail::PreparedCall>(member_, detail::MessageBatch::of(member_, transfers, options)));
}

}  // namespace troupe
