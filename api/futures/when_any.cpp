// The task behind `when_any`. If its sources are all plain calls on one event loop, a waiting thread runs
// that loop until one has finished. Otherwise the sources' callbacks tell it.
#include <algorithm>
#include <mutex>
#include <troupe/error.hpp>
#include <utility>

#include "api/communicator/member.hpp"
#include "api/futures/task.hpp"

namespace troupe::detail {
namespace {

// Stands for a task whose one callback `when_any` has used. It can take any number of callbacks in turn, each
// replacing the one before, so that the task's future still has all its uses when the program gets it back.
class WatchedTask final : public Task {
 public:
  explicit WatchedTask(TaskPtr task) : task_(std::move(task)) {
    const std::shared_ptr<Member> owner = task_->member();
    relay_->continuations = owner ? owner->continuations() : ContinuationQueue::shared();
    task_->on_finish([relay = relay_] {
      std::unique_lock lock(relay->mutex);
      relay->has_fired = true;
      const std::function<void()> callback = std::exchange(relay->callback, nullptr);
      lock.unlock();
      if (callback) callback();
    });
  }

  [[nodiscard]] const TaskPtr& watched() const { return task_; }

  void on_finish(std::function<void()> callback) override {
    // The callback may destroy this task.
    const std::shared_ptr<Relay> relay = relay_;
    const std::scoped_lock lock(relay->mutex);
    relay->has_fired ? relay->continuations->post(std::move(callback)) : relay->callback.swap(callback);
  }

  bool wait(Seconds limit) override { return wait_for(*task_, limit); }
  bool has_finished() override { return task_->has_finished(); }
  void abandon(bool unwinding) override { detail::abandon(*task_, unwinding); }
  void withdraw() override { detail::withdraw(*task_); }
  void* take() override { return task_->take(); }
  void discard() override { task_->discard(); }
  [[nodiscard]] std::shared_ptr<Member> member() const override { return task_->member(); }

 private:
  struct Relay {
    std::mutex mutex;
    bool has_fired = false;
    std::function<void()> callback;
    std::shared_ptr<ContinuationQueue> continuations;
  };

  TaskPtr task_;
  std::shared_ptr<Relay> relay_ = std::make_shared<Relay>();
};

Operation* as_operation(Task& task) {
  if (task.is_operation) return static_cast<Operation*>(&task);
  const auto* const watched = dynamic_cast<const WatchedTask*>(&task);
  return watched != nullptr ? as_operation(*watched->watched()) : nullptr;
}

class WhenAny final : public Task {
 public:
  using Collect = Value (*)(std::size_t, std::vector<TaskPtr>&);

  WhenAny(std::vector<TaskPtr> sources, Collect collect) : sources_(std::move(sources)), collect_(collect) {
    states_.reserve(sources_.size());
    for (const TaskPtr& task : sources_) {
      if (!task) continue;
      Operation* const operation = as_operation(*task);
      if (operation == nullptr || (driver_ != nullptr && driver_ != &operation->driver())) {
        driver_ = nullptr;
        break;
      }
      driver_ = &operation->driver();
      states_.push_back(&operation->state());
    }
  }

  bool wait(Seconds limit) override {
    if (driver_ != nullptr) {
      const ContinuationQueue::Pause pause(limit > Seconds::zero());
      return driver_->wait_for_any(states_, limit);
    }
    if (first_finished() < sources_.size()) return true;
    return limit > Seconds::zero() && watch().wait(limit);
  }

  bool has_finished() override {
    return std::ranges::any_of(sources_, [](const TaskPtr& task) { return task && task->has_finished(); });
  }

  void on_finish(std::function<void()> callback) override {
    watch();
    // The callback may destroy this task.
    TaskPtr(any_finished_)->on_finish(std::move(callback));
  }

  void abandon(bool unwinding) override {
    for (const TaskPtr& task : sources_) {
      if (task) detail::abandon(*task, unwinding);
    }
  }

  void withdraw() override {
    for (const TaskPtr& task : sources_) {
      if (task) detail::withdraw(*task);
    }
  }

  void* take() override {
    // A `when_all` takes the value twice.
    if (!value_) value_ = collect_(first_finished(), watched_.empty() ? sources_ : watched_);
    return value_.get();
  }

  // The other sources may be unfinished, and still use their buffers.
  void discard() override {
    for (const TaskPtr& task : sources_) {
      if (task) drop(*task);
    }
  }

  [[nodiscard]] std::shared_ptr<Member> member() const override {
    return (*std::ranges::find_if(sources_, [](const TaskPtr& task) { return task != nullptr; }))->member();
  }

 private:
  [[nodiscard]] std::size_t first_finished() const {
    const auto is_finished = [this](const TaskPtr& task) {
      if (!task) return false;
      return driver_ != nullptr ? as_operation(*task)->state().is_finished()
                                : wait_for(*task, Seconds::zero());
    };
    return std::ranges::find_if(sources_, is_finished) - sources_.begin();
  }

  // Returns a task that the first of the sources' callbacks finishes.
  Task& watch() {
    const std::scoped_lock lock(mutex_);
    if (any_finished_) return *any_finished_;
    const TaskPtr promise = make_promise(member());
    const auto has_fired = std::make_shared<std::atomic_flag>();
    watched_ = sources_;
    for (TaskPtr& task : watched_) {
      if (!task) continue;
      if (dynamic_cast<const WatchedTask*>(task.get()) == nullptr) task = std::make_shared<WatchedTask>(task);
      task->on_finish([promise, has_fired] {
        if (!has_fired->test_and_set()) fulfil(*promise, nullptr, nullptr);
      });
    }
    any_finished_ = promise;
    return *promise;
  }

  std::vector<TaskPtr> sources_;
  Collect collect_;
  /// Null unless all sources are operations on one loop, whose states are in `states_`.
  Driver* driver_ = nullptr;
  std::vector<CallState*> states_;
  Value value_;

  /// Guards the next two, which `watch` sets. `watched_` has a WatchedTask for each source.
  std::mutex mutex_;
  TaskPtr any_finished_;
  std::vector<TaskPtr> watched_;
};

}  // namespace

TaskPtr race(std::vector<TaskPtr> sources, Value (*collect)(std::size_t, std::vector<TaskPtr>&)) {
  if (std::ranges::all_of(sources, [](const TaskPtr& task) { return task == nullptr; }))
    throw Error(ErrorCode::invalid_argument, "when_any: there is no unread future to wait for");
  return std::make_shared<WhenAny>(std::move(sources), collect);
}

}  // namespace troupe::detail
