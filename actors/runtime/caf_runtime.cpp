#include "actors/runtime/caf_runtime.hpp"

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/detail/simple_actor_clock.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>
#include <caf/send.hpp>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#ifdef TROUPE_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::BoundMessage)

namespace troupe {

/// The CAF actor that owns one Troupe actor, and runs the messages sent to it.
class CafActor final : public caf::event_based_actor {
 public:
  CafActor(caf::actor_config& config, Actor* actor) : event_based_actor(config), actor_(actor) {}

  caf::behavior make_behavior() override {
    set_down_handler([this](const caf::down_msg& down) { on_down_.extract(down.source.id()).mapped()(); });
    return {[](const BoundMessage& message) { message(); }};
  }

  void watch(CafActor& other, BoundMessage message) {
    on_down_.emplace(other.id(), std::move(message));
    monitor(other.handle());
  }

  caf::actor handle() { return caf::actor_cast<caf::actor>(ctrl()); }

#ifdef TROUPE_THREAD_SANITIZER
  // The mailbox makes each send happen before its receipt. ThreadSanitizer cannot see that, because CAF's
  // library is not instrumented, so these overrides tell it.
  void enqueue(caf::mailbox_element_ptr element, caf::execution_unit* unit) override {
    __tsan_release(element.get());
    event_based_actor::enqueue(std::move(element), unit);
  }

  caf::invoke_message_result consume(caf::mailbox_element& element) override {
    __tsan_acquire(&element);
    return event_based_actor::consume(element);
  }

  // Likewise, CAF's reference count makes each run of an actor happen before its destruction on another
  // thread.
  void intrusive_ptr_release_impl() override {
    __tsan_release(this);
    event_based_actor::intrusive_ptr_release_impl();
  }

  ~CafActor() override { __tsan_acquire(this); }
#endif

 private:
  std::unique_ptr<Actor> actor_;
  std::map<caf::actor_id, BoundMessage> on_down_;
};

namespace {

constexpr auto spawn_options = caf::hidden + caf::lazy_init;

// CAF leaves a reference to its logger in each thread that starts a system or spawns, and a system's
// destructor waits until all are gone.
void forget_logger() { caf::logger::set_current_actor_system(nullptr); }

class TimerClock final : public caf::detail::simple_actor_clock {
 public:
  explicit TimerClock(SetTimer set_timer) : set_timer_(std::move(set_timer)) {}

  // Read the time here and not inside CAF's library, so that CAF and the actors always see the same clock.
  [[nodiscard]] time_point now() const noexcept override { return std::chrono::steady_clock::now(); }

  using simple_actor_clock::schedule_message;
  void schedule_message(time_point due, caf::strong_actor_ptr receiver,
                        caf::mailbox_element_ptr content) override {
    simple_actor_clock::schedule_message(due, std::move(receiver), std::move(content));
    if (schedule().begin()->first == due) arm();
  }

 private:
  void arm() {
    set_timer_(schedule().begin()->first, [this] {
      trigger_expired_timeouts();
      if (!schedule().empty()) arm();
    });
  }

  SetTimer set_timer_;
};

// Replaces CAF's thread pool. It lists the actors that have mail, for the holder of the loop to resume.
class Coordinator final : public caf::scheduler::abstract_coordinator, caf::execution_unit {
 public:
  Coordinator(caf::actor_system& system, const SetTimer& set_timer, std::atomic<bool>& has_mail)
      : abstract_coordinator(system), execution_unit(&system), clock_(set_timer), has_mail_(has_mail) {}

  void enqueue(caf::resumable* job) override {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(job);
    has_mail_.store(true, std::memory_order_relaxed);
  }

  void resume_all() {
    {
      const std::scoped_lock lock(mutex_);
      running_.swap(waiting_);
      has_mail_.store(false, std::memory_order_relaxed);
    }
    constexpr std::size_t messages_per_resume = 256;
    for (caf::resumable* job : running_) {
      if (job->resume(this, messages_per_resume) == caf::resumable::resume_later) {
        enqueue(job);
      } else {
        intrusive_ptr_release(job);
      }
    }
    running_.clear();
  }

 private:
  void exec_later(caf::resumable* job) override { enqueue(job); }
  caf::actor_clock& clock() noexcept override { return clock_; }
  [[nodiscard]] bool detaches_utility_actors() const override { return false; }

  // CAF's own printer actor would need a thread, and stopping it would wait on a loop that nobody runs. So
  // install a printer that drops everything.
  void start() override {
    const auto printer = abstract_coordinator::system().spawn<CafActor, spawn_options>(nullptr);
    caf::actor_cast<CafActor*>(printer)->set_default_handler(caf::drop);
    utility_actors_[printer_id] = printer;
  }

  void stop() override {
    clock_.cancel_all();
    utility_actors_[printer_id] = nullptr;
    while (has_mail_.load(std::memory_order_relaxed)) resume_all();
  }

  TimerClock clock_;
  std::atomic<bool>& has_mail_;
  std::mutex mutex_;
  std::vector<caf::resumable*> waiting_;
  std::vector<caf::resumable*> running_;
};

struct Config : caf::actor_system_config {
  Config(const SetTimer& set_timer, std::atomic<bool>& has_mail) {
    module_factories.emplace_back([set_timer, &has_mail](caf::actor_system& system) {
      return new Coordinator(system, set_timer, has_mail);
    });
    set("logger.file-verbosity", caf::atom("quiet"));
    set("logger.console-verbosity", caf::atom("quiet"));
  }
};

}  // namespace

struct CafRuntime::System {
  System(const SetTimer& set_timer, std::atomic<bool>& has_mail) : config(set_timer, has_mail), caf(config) {
    caf.await_actors_before_shutdown(false);
    forget_logger();
  }

  Config config;
  caf::actor_system caf;
};

CafRuntime::CafRuntime(const SetTimer& set_timer) : system_(std::make_unique<System>(set_timer, has_mail_)) {}
CafRuntime::~CafRuntime() = default;

std::shared_ptr<void> CafRuntime::adopt(std::unique_ptr<Actor> actor) {
  Actor* const owned = actor.release();
  auto handle = std::make_shared<caf::actor>(system_->caf.spawn<CafActor, spawn_options>(owned));
  forget_logger();
  owned->caf_actor_ = caf::actor_cast<CafActor*>(*handle);
  return handle;
}

std::shared_ptr<void> CafRuntime::retain(Actor& actor) {
  return std::make_shared<caf::actor>(actor.caf_actor_->handle());
}

void CafRuntime::send(Actor& actor, BoundMessage message) {
  caf::anon_send(actor.caf_actor_->handle(), std::move(message));
}

void CafRuntime::send_later(Actor& actor, BoundMessage message, Seconds delay) {
  caf::delayed_anon_send(actor.caf_actor_->handle(), std::chrono::duration_cast<caf::timespan>(delay),
                         std::move(message));
}

void CafRuntime::monitor(Actor& watcher, Actor& watched, BoundMessage message) {
  watcher.caf_actor_->watch(*watched.caf_actor_, std::move(message));
}

void CafRuntime::quit(Actor& actor) {
  send(actor, [wrapper = actor.caf_actor_] { wrapper->quit(); });
}

void CafRuntime::deliver() { static_cast<Coordinator&>(system_->caf.scheduler()).resume_all(); }

}  // namespace troupe
