#include "api/communicator/member.hpp"

#include <fmt/core.h>

#include <ranges>

#include "api/gpu/gpu_calls.hpp"
#include "messages/hash.hpp"
#include "platform/cuda/device.hpp"
#include "platform/os/system.hpp"

namespace troupe::detail {
namespace {

// A call of this size wakes the progress thread at once, since the wake-up costs little in comparison.
constexpr std::size_t min_large_call_bytes = 4U << 20;

// Sets the flags with which the operation starts, and returns whether it is large.
bool make_ready(Operation& operation) {
  operation.state().assign(is_passive(operation.signature.kind) ? CallState::unmatched : 0);
  return std::max(operation.input.bytes, operation.output.bytes) >= min_large_call_bytes;
}

bool is_cancellation(const std::exception_ptr& error) {
  return as_error(error).code() == ErrorCode::cancelled;
}

}  // namespace

Member::Member(std::shared_ptr<const JoinedJob> job, std::uint64_t id, int rank, std::vector<int> members)
    : job_(std::move(job)),
      driver_(job_->engine->driver()),
      id_(id),
      rank_(rank),
      size_(static_cast<int>(members.size())),
      members_(std::move(members)),
      group_(job_->group_of(members_)),
      actor_(job_->engine->loop().spawn<Rank>(job_->engine->loop(), job_->engine->channels(), id, rank,
                                              group_, job_->settings.peer_timeout,
                                              &job_->engine->inspector())) {}

Communicator Member::join(std::shared_ptr<const JoinedJob> job, std::uint64_t id, int rank,
                          std::vector<int> members, Seconds timeout, IfFailed if_failed,
                          std::optional<Error> failure) {
  std::shared_ptr<Member> member(new Member(std::move(job), id, rank, std::move(members)), destroy);
  const std::vector<int> network_ranks = member->job_->network_ranks(member->members_);
  BlockingCall joining(member->driver());
  joining.timeout = timeout;
  member->driver().start(*member->actor_, Join{&joining, network_ranks, if_failed != IfFailed::stay,
                                               member->job_->name, std::move(failure)});
  joining.await(never);
  if (joining.error && if_failed != IfFailed::stay &&
      (if_failed == IfFailed::leave || joining.error->code() != ErrorCode::aborted))
    throw Error(*joining.error);
  return Communicator(std::move(member));
}

void Member::destroy(Member* member) noexcept {
  if (member->fork_guard.inherited()) return;
  member->leave(Leave::Mode::plain);
  if (const std::exception_ptr error = member->take_unread_error()) {
    log(LogLevel::warn, fmt::format("nobody read this error: {}", as_error(error).what()));
  }
  cuda::Device* const device = member->gpu_device;
  delete member;
  if (device != nullptr) device->dispose([] {});
}

TaskPtr Member::start(std::shared_ptr<Operation> operation) {
  if (operation->is_on_gpu) [[unlikely]]
    return start_on_gpu(*this, std::move(operation));
  return submit(std::move(operation));
}

void Member::start_together(std::span<const TaskPtr> operations) {
  const auto is_on_gpu = [](const TaskPtr& task) { return static_cast<Operation&>(*task).is_on_gpu; };
  std::ranges::any_of(operations, is_on_gpu) ? start_messages_on_gpu(*this, operations)
                                             : submit_together(operations);
}

TaskPtr Member::submit(std::shared_ptr<Operation> operation) {
  const bool large = make_ready(*operation);
  if (is_collective(operation->signature.kind)) calls_.store(calls() + 1, std::memory_order_relaxed);
  driver().start(*actor_, Start{operation.get()});
  operation->started = true;
  if (large) driver().wake_progress_thread();
  return operation;
}

void Member::submit_together(std::span<const TaskPtr> operations) {
  bool large = false;
  for (const TaskPtr& task : operations) large = make_ready(static_cast<Operation&>(*task)) || large;
  const auto message_of = [](const TaskPtr& task) { return Start{static_cast<Operation*>(task.get())}; };
  driver().start_together(*actor_, operations | std::views::transform(message_of), [](const Start& message) {
    static_cast<Operation*>(message.call)->started = true;
  });
  if (large) driver().wake_progress_thread();
}

std::optional<Error> Member::failure() {
  // No message has this tag, so only a failure can end the probe in an error.
  BlockingCall probe(driver());
  probe.signature = {.root_or_tag = unused_tag, .kind = CallKind::probe};
  start_with(TryProbe{&probe});
  probe.await(never);
  return probe.fatal ? probe.error : std::nullopt;
}

void Member::abort(std::string_view action) {
  fork_guard.throw_if_inherited();
  note_failure_reported();
  driver().send(*actor_, Abort{{ErrorCode::aborted, fmt::format("rank {} {}", rank_, action), {rank_}}});
}

std::optional<Error> Member::leave(Leave::Mode mode) {
  BlockingCall leaving(driver());
  leaving.timeout = job_->settings.timeout;
  driver().start(*actor_, Leave{&leaving, mode});
  leaving.await(never);
  return leaving.error;
}

void Member::close() {
  fork_guard.throw_if_inherited();
  const std::optional<Error> failure = leave(Leave::Mode::confirm);
  if (const std::exception_ptr error = take_unread_error()) std::rethrow_exception(error);
  if (failure && !failure_reported_.exchange(true)) throw Error(*failure);
}

void Member::start_leaving() noexcept {
  if (fork_guard.inherited()) return;
  leave(Leave::Mode::no_wait);
  if (has_begun_to_leave_.exchange(true)) return;
  self_ = shared_from_this();
  if (operations_.close()) drop_self();
}

void Member::drop_self() { const std::shared_ptr<Member> last = std::move(self_); }

std::uint64_t Member::next_child_id() { return derived_communicator_id(id_ + ++splits_ * golden_gamma); }
std::uint64_t Member::successor_id() const { return derived_communicator_id(id_ - golden_gamma); }

void Member::store_unread_error(const std::exception_ptr& error) {
  if (is_cancellation(error)) return;
  const std::scoped_lock lock(mutex_);
  if (!unread_error_) unread_error_ = error;
  has_unread_error_.store(true, std::memory_order_relaxed);
}

TaskPtr Member::fail_with_unread_error(CallKind next) {
  const std::exception_ptr error = take_unread_error();
  if (!error) return nullptr;
  // The other ranks will make the collective that this rank skips, and would match it with this rank's next.
  if (is_collective(next)) {
    abort(fmt::format("left a {} out, because of an error that nobody had read: {}", name_of(next),
                      as_error(error).what()));
  }
  return make_failed(shared_from_this(), error);
}

std::exception_ptr Member::take_unread_error() {
  const std::scoped_lock lock(mutex_);
  has_unread_error_.store(false, std::memory_order_relaxed);
  return std::exchange(unread_error_, nullptr);
}

}  // namespace troupe::detail
