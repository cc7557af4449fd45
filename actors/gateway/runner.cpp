#include "actors/gateway/runner.hpp"

#include <future>
#include <mutex>

#include "actors/gateway/runtime.hpp"

namespace troupe::gateway {
namespace {

using namespace std::chrono_literals;

/// How often a busy gateway checks its sockets and timers.
constexpr auto io_interval = 100us;
/// How long an idle gateway keeps polling before it sleeps.
constexpr auto spin_time = 50us;

void run_until_closed(GatewayRuntime& runtime) {
  Clock::time_point last_work = Clock::now();
  Clock::time_point last_io = last_work;
  while (!runtime.gateway->closed()) {
    const bool busy = runtime.turn();
    const Clock::time_point now = Clock::now();
    if (busy) last_work = now;
    if (now - last_io >= io_interval) {
      last_io = now;
      runtime.loop.poll_io();
      runtime.loop.dispatch_pending();
    } else if (now - last_work >= spin_time) {
      if (runtime.arm()) runtime.loop.sleep_until(now + 1h);
      runtime.gateway->disarm();
    } else if (!busy) {
      std::this_thread::yield();
    }
  }
  runtime.gateway->shutdown();
}

class ThreadRunner final : public Runner {
 public:
  ThreadRunner(const Config& config, Settings settings)
      : settings_(std::move(settings)), runtime_(std::make_unique<GatewayRuntime>(config, settings_)) {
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
    if (!runtime_) return;
    Loop::mail(*runtime_->gateway, StopGateway{});
    runtime_->loop.wake();
  }

  std::vector<Leftover> wait() override { return std::shared_future(outcome_).get(); }

 private:
  // Destroys the runtime before it returns, so that the gateway's name and port are free when `wait` returns.
  std::vector<Leftover> run() {
    std::optional<Error> failure;
    try {
      run_until_closed(*runtime_);
      failure = runtime_->gateway->failure();
    } catch (...) {
      failure = as_error(std::current_exception());
      runtime_->gateway->shutdown();
    }
    std::vector<Leftover> leftovers = runtime_->gateway->leftovers();
    const std::scoped_lock lock(mutex_);
    runtime_->loop.dispatch_pending();
    runtime_ = nullptr;
    if (failure) throw Error(*failure);
    return leftovers;
  }

  Settings settings_;
  std::mutex mutex_;
  std::unique_ptr<GatewayRuntime> runtime_;
  std::shared_future<std::vector<Leftover>> outcome_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Runner> Runner::start(const Config& config, const Settings& settings) {
  return std::make_unique<ThreadRunner>(config, settings);
}

}  // namespace troupe::gateway
