// troupe.when_any. The C++ `when_any` takes its futures over, and they must all be of one type. A Python
// future stays in use while it is watched, so this listens to its Completion instead.
#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <troupe/error.hpp>
#include <vector>

#include "bindings.hpp"
#include "future.hpp"

namespace troupe::python {
namespace {

/// The index of the first future to finish. Any thread may use it.
class FirstIndex {
 public:
  /// Only the first call counts. No index means that the wait was cancelled. Returns the callback to run, if
  /// any.
  std::function<void()> decide(std::optional<std::size_t> index) {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(is_decided_, true)) return nullptr;
    index_ = index;
    decided_.notify_all();
    return std::exchange(callback_, nullptr);
  }

  bool wait_for(Seconds limit) {
    std::unique_lock lock(mutex_);
    return is_decided_ ||
           (limit > Seconds::zero() && decided_.wait_for(lock, limit, [this] { return is_decided_; }));
  }

  void notify(std::function<void()> callback) {
    std::unique_lock lock(mutex_);
    if (!is_decided_) return callback_.swap(callback);
    lock.unlock();
    callback();
  }

  [[nodiscard]] std::optional<std::size_t> index() const { return index_; }

 private:
  std::mutex mutex_;
  std::condition_variable decided_;
  bool is_decided_ = false;
  std::optional<std::size_t> index_;
  std::function<void()> callback_;
};

class WhenAny final : public AnyFuture {
 public:
  explicit WhenAny(std::shared_ptr<FirstIndex> first) : first_(std::move(first)) {}
  WhenAny(const WhenAny&) = delete;
  WhenAny& operator=(const WhenAny&) = delete;
  ~WhenAny() override { cancel(); }

  [[nodiscard]] bool wait_for(Seconds limit) const override { return first_->wait_for(limit); }
  void notify(std::function<void()> callback) override { first_->notify(std::move(callback)); }
  void detach(std::shared_ptr<void> /*owner*/) override { cancel(); }

  // The callback may read this future, which has to wait until this thread has left it.
  void cancel() override {
    if (std::function<void()> callback = first_->decide(std::nullopt))
      std::thread(std::move(callback)).detach();
  }

  nb::object get() override {
    if (const std::optional<std::size_t> index = first_->index()) return nb::cast(*index);
    throw Error(ErrorCode::cancelled, "when_any was cancelled");
  }

 private:
  std::shared_ptr<FirstIndex> first_;
};

PyFuture first_finished(const nb::iterable& iterable) {
  const nb::tuple objects(iterable);
  std::vector<PyFuture*> futures;
  for (const nb::handle object : objects) {
    if (!nb::isinstance<PyFuture>(object))
      nb::raise_type_error("when_any takes troupe.Future objects, not %s", nb::inst_name(object).c_str());
    futures.push_back(nb::inst_ptr<PyFuture>(object));
  }
  if (futures.empty()) throw Error(ErrorCode::invalid_argument, "when_any: there is no future to wait for");

  const auto first = std::make_shared<FirstIndex>();
  const auto finished = std::ranges::find_if(futures, [](PyFuture* future) { return future->wait(0); });
  if (finished != futures.end()) first->decide(finished - futures.begin());
  for (std::size_t index = 0; index < futures.size() && !first->wait_for(Seconds::zero()); ++index) {
    const auto on_finish = [watcher = std::weak_ptr(first), index] {
      const std::shared_ptr<FirstIndex> undecided = watcher.lock();
      if (const std::function<void()> callback = undecided ? undecided->decide(index) : nullptr) callback();
    };
    futures[index]->completion()->listen(on_finish, first);
  }
  return {std::make_unique<WhenAny>(first),
          PyFuture::CancelMode::cancel_call,
          {.others = std::make_shared<nb::tuple>(objects)}};
}

}  // namespace

void bind_when_any(nb::module_& module) { module.def("when_any", first_finished, "futures"_a); }

}  // namespace troupe::python
