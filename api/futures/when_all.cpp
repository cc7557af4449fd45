#include "api/futures/when_all.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "messages/clock.hpp"
#include "platform/os/system.hpp"

namespace troupe::detail {
namespace {

// The task of `when_all`, and of calls whose value is made from those of other tasks.
class CombinedTask final : public WhenAll {
 public:
  CombinedTask(std::vector<TaskPtr> sources, std::function<Value(std::vector<TaskPtr>&)> collect)
      : collect_(std::move(collect)) {
    sources_ = std::move(sources);
  }

  void* take() override {
    for (const TaskPtr& task : sources_) task->take();
    // An outer `when_all` takes the value twice, and `collect_` may move from the sources.
    if (!value_) value_ = collect_(sources_);
    return value_.get();
  }

 private:
  std::function<Value(std::vector<TaskPtr>&)> collect_;
  Value value_;
};

}  // namespace

bool WhenAll::wait(Seconds limit) {
  // Reading the clock costs as much as a small call, so it is avoided where the limit allows that.
  if (limit == never || limit == Seconds::zero())
    return std::ranges::all_of(sources_, [&](const TaskPtr& task) { return wait_for(*task, limit); });
  const auto deadline = deadline_after(limit);
  return std::ranges::all_of(sources_,
                             [&](const TaskPtr& task) { return wait_for(*task, deadline - Clock::now()); });
}

bool WhenAll::has_finished() { return std::ranges::all_of(sources_, &Task::has_finished); }

void WhenAll::on_finish(std::function<void()> callback) {
  struct Countdown {
    std::atomic<std::size_t> left;  // the last decrement makes every task's writes visible
    std::function<void()> callback;
  };
  const std::vector<TaskPtr> sources = sources_;  // a copy, since the callback may destroy this task
  if (sources.empty()) ContinuationQueue::shared()->post(callback);
  const auto countdown = std::make_shared<Countdown>(sources.size(), std::move(callback));
  for (const TaskPtr& task : sources) {
    task->on_finish([countdown] {
      if (--countdown->left == 0) std::exchange(countdown->callback, nullptr)();
    });
  }
}

void WhenAll::abandon(bool unwinding) {
  for (const TaskPtr& task : sources_) detail::abandon(*task, unwinding);
}

void WhenAll::withdraw() {
  for (const TaskPtr& task : sources_) detail::withdraw(*task);
}

void WhenAll::discard() {
  for (const TaskPtr& task : sources_) task->discard();
}

std::shared_ptr<Member> WhenAll::member() const {
  return sources_.empty() ? nullptr : sources_.front()->member();
}

TaskPtr combine(std::vector<TaskPtr> sources, std::function<Value(std::vector<TaskPtr>&)> collect) {
  return std::make_shared<CombinedTask>(std::move(sources), std::move(collect));
}

}  // namespace troupe::detail
