#include "actors/gateway/runner.hpp"

#include <future>
#include <mutex>

#include "actors/gateway/gateway.hpp"

namespace troupe::gateway {
namespace {

using namespace std::chrono_literals;

constexpr auto io_interval = 100us;
constexpr auto stay_awake = 50us;

// All that lives on the loop.
struct Theatre {
  Theatre(Config config, const Settings& settings)
      : loop(settings), stage{loop, settings, config.name}, gateway(loop.spawn<Gateway>(stage)) {
    try {
      gateway->open(std::move(config));
    } catch (...) {
      gateway->shut();
      throw;
    }
  }

  // Each source that was ready has one turn.
  bool turn() {
    const std::uint64_t traffic = loop.traffic();
    const bool attended = gateway->attend();
    const std::size_t sources = stage.ready.size();
    for (std::size_t i = 0; i < sources; ++i) {
      loop.tell(*stage.ready.front(), Turn{});
      stage.ready.pop_front();
    }
    loop.settle();
    loop.turn();
    return attended || sources > 0 || !stage.ready.empty() || loop.traffic() != traffic;
  }

  void run() {
    Clock::time_point last_work = Clock::now();
    Clock::time_point last_io = last_work;
    while (!gateway->closed()) {
      const bool busy = turn();
      const Clock::time_point now = Clock::now();
      if (busy) last_work = now;
      if (now - last_io >= io_interval) {
        last_io = now;
        loop.poll_io();
        loop.settle();
      } else if (now - last_work >= stay_awake) {
        gateway->arm();
        if (!turn() && !gateway->attend() && !gateway->closed()) loop.sleep_until(now + 1h);
        gateway->disarm();
      } else if (!busy) {
        std::this_thread::yield();
      }
    }
    gateway->shut();
  }

  Loop loop;
  Stage stage;
  ActorRef<Gateway> gateway;
};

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
      theatre_->run();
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
