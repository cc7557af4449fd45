#include "api/calls/operation.hpp"

#include <fmt/core.h>

#include "api/communicator/member.hpp"
#include "api/futures/task_allocator.hpp"

namespace troupe::detail {

bool WaitableCall::await(Seconds limit) {
  std::optional<ContinuationQueue::Pause> pause;
  if (limit > Seconds::zero()) pause.emplace();
  driver_.wait(finished_, limit);
  return finished_.load(std::memory_order_acquire);
}

void WaitableCall::finish() noexcept {
  Driver& driver = driver_;
  finished_.store(true);
  driver.call_finished();
}

std::shared_ptr<Operation> Operation::make(std::shared_ptr<Member> member) {
  return std::allocate_shared<Operation>(TaskAllocator<Operation>(), std::move(member));
}

Operation::Operation(std::shared_ptr<Member> member)
    : WaitableCall(member->driver()), member_(std::move(member)) {}

std::shared_ptr<ContinuationQueue> Operation::continuations() const {
  return own_continuations ? own_continuations : member_->continuations();
}

// The callback may hold the last reference to the operation. It is moved to the continuation queue, so that
// the event loop never destroys an operation.
void Operation::finish() noexcept {
  if (callback_state_.exchange(CallbackState::finishing) != CallbackState::registered) [[likely]] {
    WaitableCall::finish();
    return;
  }
  std::function<void()> callback = std::move(callback_);
  const std::shared_ptr<ContinuationQueue> queue = continuations();
  WaitableCall::finish();
  queue->post(std::move(callback));
}

void Operation::on_finish(std::function<void()> callback) {
  // Keep the member alive, because the callback may run and destroy this operation as soon as it is
  // registered.
  const std::shared_ptr<Member> member = member_;
  callback_ = std::move(callback);
  if (callback_state_.exchange(CallbackState::registered) == CallbackState::finishing) {
    continuations()->post(std::move(callback_));
  } else {
    member->driver().wake_progress_thread();
  }
}

void Operation::abandon(bool unwinding) {
  if (is_passive(signature.kind)) {
    member_->tell(Cancel{this});
  } else if (unwinding && !wait(Seconds::zero())) {
    member_->abort(
        fmt::format("dropped an unfinished {} while an exception unwound", name_of(signature.kind)));
  }
}

void* Operation::take() {
  if (error) [[unlikely]] {
    if (fatal) member_->note_failure_reported();
    throw Error(*error);
  }
  received_ = {peer, count};
  return &received_;
}

// A fatal error need not be stored, since the failed communicator fails the next call anyway.
void Operation::discard() {
  if (error && !fatal) member_->store_unread_error(std::make_exception_ptr(*error));
}

}  // namespace troupe::detail
