// What a producer and a consumer have in common. Whoever waits looks at the rings itself; a thread of the
// client's own reads the socket, and looks for those who sleep or have gone away, and connects again when the
// gateway has gone.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "api/futures/task.hpp"
#include "api/futures/task_allocator.hpp"
#include "api/gateway/gateway_socket.hpp"
#include "messages/call.hpp"
#include "messages/stopwatch.hpp"
#include "transport/clients/rings.hpp"

namespace troupe::detail {

class ClientEnd;

/// It is held briefly and seldom fought over, and costs half of what a mutex does.
class SpinLock {
 public:
  void lock() {
    // Sleeping, unlike yielding, lets a holder of lower priority run.
    for (int tries = 0; held_.exchange(true, std::memory_order_acquire); ++tries)
      tries < 20 ? std::this_thread::yield() : std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

/// A call that had to wait. Its future owns it, and its end lists it until it finishes.
class PendingTask : public Task {
 public:
  PendingTask(std::shared_ptr<ClientEnd> client, Seconds limit) : end(std::move(client)), timeout(limit) {
    stopwatch_.elapsed();
  }

  bool wait(Seconds limit) override;
  void on_finish(std::function<void()> callback) override;
  void abandon(bool unwinding) override;
  void discard() override {}
  [[nodiscard]] std::shared_ptr<Member> member() const override { return nullptr; }
  /// Under its end's lock.
  [[nodiscard]] Seconds time_left() const { return timeout - stopwatch_.elapsed(); }

  const std::shared_ptr<ClientEnd> end;
  const Seconds timeout;
  /// Dropping its future waits for it.
  bool wait_when_dropped = false;

 protected:
  void rethrow() const {
    if (error_) throw Error(*error_);
  }

 private:
  friend ClientEnd;

  mutable Stopwatch stopwatch_;
  /// Release, as the last touch; pairs with the acquire of whoever then destroys it.
  std::atomic<bool> finished_ = false;
  bool watched_ = false;
  std::optional<Error> error_;
  std::function<void()> callback_;
};

/// A call that did not have to wait.
class FinishedTask : public Task {
 public:
  FinishedTask() { finished_at_creation = true; }

  bool wait(Seconds /*limit*/) override { return true; }
  void on_finish(std::function<void()> callback) override {
    ContinuationQueue::shared()->post(std::move(callback));
  }
  void abandon(bool /*unwinding*/) override {}
  void* take() override { return nullptr; }
  void discard() override {}
  [[nodiscard]] std::shared_ptr<Member> member() const override { return nullptr; }
};

template <class T, class... Arguments>
std::shared_ptr<T> make_task(Arguments&&... arguments) {
  return std::allocate_shared<T>(TaskAllocator<T>(), std::forward<Arguments>(arguments)...);
}

/// One connection to a gateway, with the two parties' memory.
struct GatewayConnection {
  /// Throws the gateway's refusal.
  GatewayConnection(const std::string& name, const gateway::Request& request);

  GatewaySocket call;
  gateway::SingleWriterMemory own;
  gateway::SingleWriterMemory theirs;
  gateway::Admission admission;
};

class ClientEnd {
 public:
  ClientEnd(const ClientEnd&) = delete;
  ClientEnd& operator=(const ClientEnd&) = delete;
  virtual ~ClientEnd() = default;

  /// A forked child leaves its copy alone.
  template <class End, class... Arguments>
  static std::shared_ptr<End> make(Arguments&&... arguments) {
    std::shared_ptr<End> end(new End(std::forward<Arguments>(arguments)...), [](ClientEnd* made) {
      if (made->fork_guard.inherited()) return;
      made->leave();
      made->stop();
      delete made;
    });
    end->listener_ =
        start_thread("troupe-client", [made = static_cast<ClientEnd*>(end.get())] { made->listen(); });
    return end;
  }

  const ForkGuard fork_guard;

 protected:
  /// Waits for a gateway that is restarting.
  ClientEnd(std::string name, gateway::Request request);

  // All of these need the mutex.

  /// Finishes the calls that can be. Throws at nonsense.
  virtual void poll_rings() = 0;
  virtual void arm() = 0;
  /// It has work to do even if nobody waits.
  [[nodiscard]] virtual bool has_backlog() const { return false; }
  virtual void on_message(gateway::ReceivedMessage& heard) = 0;
  /// Adds what a gateway needs to know of a client that comes back.
  virtual void describe(gateway::Request& /*request*/) {}
  /// Goes on over the new `connection_`.
  virtual void resume(std::shared_ptr<GatewayConnection> previous) = 0;
  /// It is being destroyed. This one takes the mutex itself.
  virtual void leave() {}
  /// Fails the calls for which `error_for` gives an error.
  using ErrorForCall = std::function<std::optional<Error>(const PendingTask&)>;
  virtual void fail_calls(const ErrorForCall& error_for) = 0;

  void poll();
  void arm_and_poll();
  void finish(PendingTask& call, std::optional<Error> error = std::nullopt);
  void fail(const Error& cause);
  void wake_gateway() { connection_->call.control_socket.ring_doorbell(); }
  /// Tells the gateway that no more comes, and waits a moment for it to hang up too.
  void hang_up(std::unique_lock<SpinLock>& lock);
  [[nodiscard]] std::string gateway_title() const { return connection_->call.title; }

  template <class Call>
  void fail_calls(std::deque<Call*>& calls, const ErrorForCall& error_for) {
    std::erase_if(calls, [&](Call* call) {
      std::optional<Error> error = error_for(*call);
      if (!error) return false;
      finish(*call, std::move(error));
      return true;
    });
  }

  SpinLock mutex_;
  std::condition_variable_any changed_;
  const std::string name_;
  const gateway::Request request_;
  const Seconds reconnect_timeout_;
  /// Only the client's own thread replaces it.
  std::shared_ptr<GatewayConnection> connection_;
  const std::string title_;
  /// False while it waits for the gateway to come back. The rings are then those of the last connection.
  bool connected_ = true;
  /// It does not connect again.
  bool leaving_ = false;
  std::optional<Error> failure_;

 private:
  friend PendingTask;

  bool wait(PendingTask& call, Seconds limit);
  void watch_call(PendingTask& call);
  void listen();
  void serve(std::unique_lock<SpinLock>& lock);
  void reconnect(std::unique_lock<SpinLock>& lock, const Error& cause);
  void on_messages(std::vector<gateway::ReceivedMessage> words);
  void check_timeouts();
  void stop();

  std::thread listener_;
  /// Unfinished calls that have a sleeper or a continuation.
  int watched_ = 0;
  Clock::time_point last_tick_ = Clock::now();
  std::uint64_t beat_ = 0;
  Seconds silence_{0};
};

/// How long `connect` and `close` wait unless they are told.
inline constexpr Seconds default_client_timeout{5};

void check_options(const char* call, const CallOptions& options);

inline Seconds checked_timeout(const char* call, const CallOptions& options, Seconds usual = never) {
  if (options.timeout || !options.algorithm.empty()) check_options(call, options);
  return options.timeout.value_or(usual);
}

}  // namespace troupe::detail
