#include "api/calls/operation.hpp"

#include <fmt/core.h>

#include "api/communicator/member.hpp"
#include "api/futures/task_allocator.hpp"

namespace troupe::detail {

bool WaitableCall::await(Seconds limit) {
  const ContinuationQueue::Pause pause(limit > Seconds::zero());
  driver_.wait(state_, limit);
  return state_.is_finished();
}

void WaitableCall::finish() noexcept {
  Driver& driver = driver_;
  driver.call_finished(state_.set(CallState::finished));
}

void WaitableCall::on_match() noexcept {
  if ((state_.clear(CallState::unmatched) & CallState::has_sleeper) != 0) driver_.wake_sleepers();
}

std::shared_ptr<Operation> Operation::make(const std::shared_ptr<Member>& member) {
  return std::allocate_shared<Operation>(TaskAllocator<Operation>(), member);
}

Operation::Operation(const std::shared_ptr<Member>& member)
    : WaitableCall(member->driver()), member_(member.get()) {
  if (!member_->try_retain()) shared_member_ = member;
  is_operation = true;
}

Operation::~Operation() {
  if (started && !state_.is_finished()) [[unlikely]]
    drop(*this);
  if (!shared_member_) member_->release();
}

std::shared_ptr<Member> Operation::member() const { return member_->shared_from_this(); }

void* Operation::get() {
  state_.is_finished() ? driver_.skip_wait() : driver_.wait(state_, never, this);
  return take();
}

void Operation::copy_arguments(const Operation& prepared) {
  reset(prepared);
  if (!std::exchange(started, false) && prepared.keep_alive) keep_alive = prepared.keep_alive;
}

std::shared_ptr<ContinuationQueue> Operation::continuations() const {
  return own_continuations ? own_continuations : member_->continuations();
}

void Operation::finish() noexcept {
  Driver& driver = driver_;
  unsigned flags = 0;
  if (driver.is_unshared(*this)) {
    state_.assign(CallState::finished);
  } else if (!state_.finish_if_no_callback(flags)) [[unlikely]] {
    return finish_with_callback();
  }
  driver.call_finished(flags);
}

// The callback may hold the last reference to the operation. It is moved to the continuation queue, so that
// the event loop never destroys an operation.
void Operation::finish_with_callback() noexcept {
  const std::unique_ptr<std::function<void()>> callback = std::move(callback_);
  const std::shared_ptr<ContinuationQueue> queue = continuations();
  WaitableCall::finish();
  queue->post(std::move(*callback));
}

void Operation::on_finish(std::function<void()> callback) {
  // Keep the member alive, because the callback may run and destroy this operation as soon as it is
  // registered.
  const std::shared_ptr<Member> member = member_->shared_from_this();
  callback_ = std::make_unique<std::function<void()>>(std::move(callback));
  if ((state_.set(CallState::has_callback) & CallState::finished) != 0) {
    continuations()->post(std::move(*std::exchange(callback_, nullptr)));
  } else {
    member->driver().wake_progress_thread();
  }
}

void Operation::abandon(bool unwinding) {
  if (is_passive(signature.kind)) {
    if (!state_.is_finished()) member_->tell(Cancel{this});
  } else if (unwinding && !wait(Seconds::zero())) {
    member_->abort(
        fmt::format("dropped an unfinished {} while an exception unwound", name_of(signature.kind)));
  }
}

void Operation::withdraw() {
  if (cancellable && !state_.is_finished()) member_->tell(Cancel{this});
}

void Operation::throw_error() const {
  if (fatal) member_->note_failure_reported();
  throw Error(*error);  // NOLINT(bugprone-unchecked-optional-access): the caller has checked
}

void* Operation::take() {
  if (error) [[unlikely]]
    throw_error();
  if (!is_passive(signature.kind)) return nullptr;
  const std::size_t items = width == 1 ? count : count / width;
  if (signature.kind == CallKind::recv)
    return &result_.emplace<Received>(Received{peer, items, tag(), truncated});
  return &result_.emplace<Probed>(
      Probed{peer, items, tag(), count * size_of(signature.type), signature.type});
}

// A fatal error need not be stored, since the failed communicator fails the next call anyway.
void Operation::discard() {
  if (error && !fatal && !is_internal) member_->store_unread_error(std::make_exception_ptr(*error));
}

}  // namespace troupe::detail
