#include "actors/gateway/runner.hpp"

#include <future>
#include <mutex>

#include "actors/gateway/theatre.hpp"

namespace troupe::gateway {
namespace {

using namespace std::chrono_literals;

constexpr auto io_interval = 100us;
constexpr auto stay_awake = 50us;

void perform(Theatre& theatre) {
  Clock::time_point last_work = Clock::now();
  Clock::time_point last_io = last_work;
  while (!theatre.gateway->closed()) {
    const bool busy = theatre.turn();
    const Clock::time_point now = Clock::now();
    if (busy) last_work = now;
    if (now - last_io >= io_interval) {
      last_io = now;
      theatre.loop.poll_io();
      theatre.loop.settle();
    } else if (now - last_work >= stay_awake) {
      if (theatre.arm()) theatre.loop.sleep_until(now + 1h);
      theatre.gateway->disarm();
    } else if (!busy) {
      std::this_thread::yield();
    }
  }
  theatre.gateway->shut();
}

class ThreadRunner final : public Runner {
 public:
  ThreadRunner(Config config, Settings settings)
      : settings_(std::move(settings)), theatre_(std::make_unique<Theatre>(std::move(config), settings_)) {
    const auto task = std::make_shared<std::packaged_task<std::vector<Leftover>()>>([this] { return run(); });
    outcome_ = task->get_future();
    thread_ = start_thread("troupe-gateway", [task] { (*task)(); });
  }
  ThreadRunner(const ThreadRunner&) = delete;
  ThreadRunner& operator=(const ThreadRunner&) = delete;

  ~ThreadRunner() override {
    stop();
    stop();
    thread_.join();
  }

  void stop() override {
    const std::scoped_lock lock(mutex_);
    if (!theatre_) return;
    Loop::mail(*theatre_->gateway, Stop{});
    theatre_->loop.wake();
  }

  std::vector<Leftover> wait() override { return std::shared_future(outcome_).get(); }

 private:
  // Its name and its port are free again before anyone hears that it has stopped.
  std::vector<Leftover> run() {
    std::optional<Error> failure;
    try {
      perform(*theatre_);
      failure = theatre_->gateway->failure();
    } catch (...) {
      failure = as_error(std::current_exception());
      theatre_->gateway->shut();
    }
    std::vector<Leftover> leftovers = theatre_->gateway->leftovers();
    const std::scoped_lock lock(mutex_);
    theatre_->loop.settle();
    theatre_ = nullptr;
    if (failure) throw Error(*failure);
    return leftovers;
  }

  Settings settings_;
  std::mutex mutex_;
  std::unique_ptr<Theatre> theatre_;
  std::shared_future<std::vector<Leftover>> outcome_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Runner> Runner::start(Config config, const Settings& settings) {
  return std::make_unique<ThreadRunner>(std::move(config), settings);
}

}  // namespace troupe::gateway
