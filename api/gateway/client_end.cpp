#include "api/gateway/client_end.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <system_error>

namespace troupe::detail {
namespace {

using namespace std::chrono_literals;

constexpr Seconds tick_interval{0.1};
constexpr auto stay_awake = 50us;

}  // namespace

void check_options(const char* call, const CallOptions& options) {
  if (!options.algorithm.empty())
    throw Error(ErrorCode::invalid_argument, fmt::format("{}: only a collective has an algorithm", call));
  if (options.timeout && !(*options.timeout >= Seconds::zero()))
    throw Error(ErrorCode::invalid_argument, fmt::format("{}: the timeout is {} s, but must not be negative",
                                                         call, options.timeout->count()));
}

bool Pending::wait(Seconds limit) {
  return finished_.load(std::memory_order_acquire) || end->wait(*this, limit);
}

void Pending::on_finish(std::function<void()> callback) {
  // The callback may run, and destroy this, before the mutex is given back.
  const std::shared_ptr<ClientEnd> client = end;
  const std::scoped_lock lock(client->mutex_);
  if (finished_.load(std::memory_order_relaxed)) return Continuations::shared()->post(std::move(callback));
  callback_ = std::move(callback);
  client->attend(*this);
}

void Pending::abandon(bool unwinding) {
  if (insists && !unwinding) return;
  const std::shared_ptr<ClientEnd> client = end;
  const std::scoped_lock lock(client->mutex_);
  client->sweep([&](const Pending& call) {
    return &call == this ? std::optional(Error(ErrorCode::cancelled, "the call was cancelled"))
                         : std::nullopt;
  });
}

ClientEnd::ClientEnd(const std::string& name, const gateway::Request& request)
    : call_(name),
      title_(fmt::format("queue \"{}\" on {}", request.text, call_.title)),
      own_(gateway::Publication::create(request.pool_bytes)) {
  gateway::Heard answer = call_.ask(request, std::exchange(own_.file, nullptr));
  largest_message_ = expect_word<gateway::Admission>(answer.word).largest_message;
  theirs_ = gateway::Publication::open(std::move(answer.file), 0);
  theirs_.file = nullptr;
}

void ClientEnd::stop() {
  call_.hang_up(SHUT_RDWR);
  if (listener_.joinable()) listener_.join();
}

void ClientEnd::look() {
  try {
    if (!failure_) pump();
  } catch (const Error& error) {
    fail({error.code(), fmt::format("{}: {}", title_, error.what())});
  }
}

void ClientEnd::watch() {
  if (failure_) return;
  arm();
  look();
}

void ClientEnd::attend(Pending& call) {
  if (!std::exchange(call.attended_, true)) ++attended_;
  watch();
}

void ClientEnd::finish(Pending& call, std::optional<Error> error) {
  const bool attended = call.attended_;
  std::function<void()> callback = std::move(call.callback_);
  call.error_ = std::move(error);
  call.finished_.store(true, std::memory_order_release);
  if (!attended) return;
  --attended_;
  changed_.notify_all();
  if (callback) Continuations::shared()->post(std::move(callback));
}

void ClientEnd::fail(const Error& cause) {
  if (failure_) return;
  failure_ = cause;
  sweep([&](const Pending& /*call*/) { return cause; });
  call_.hang_up(SHUT_RDWR);
  changed_.notify_all();
}

bool ClientEnd::wait(Pending& call, Seconds limit) {
  const auto done = [&] { return call.finished_.load(std::memory_order_acquire); };
  const Clock::time_point deadline = deadline_after(limit);
  const Clock::time_point bedtime = std::min(deadline, Clock::now() + stay_awake);
  std::unique_lock lock(mutex_);
  for (look(); !done() && Clock::now() < bedtime; look()) {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
  if (done() || limit <= Seconds::zero()) return done();
  const Continuations::Pause pause;
  attend(call);
  // A call has time left after it was due if this process was suspended meanwhile.
  do {
    const Clock::time_point due = deadline_after(call.time_left());
    if (changed_.wait_until(lock, std::min(deadline, due), done) || deadline < due) return done();
  } while (call.time_left() > Seconds::zero());
  keep_time();
  return done();
}

void ClientEnd::listen() {
  std::vector<gateway::Heard> words = std::move(call_.rest);
  for (std::unique_lock lock(mutex_); !failure_;) {
    try {
      hear_all(std::exchange(words, {}));
      look();
      if (attended_ > 0 || has_backlog()) watch();
      if (Clock::now() - last_tick_ >= tick_interval) keep_time();
      call_.conversation.flush();
      lock.unlock();
      if (call_.await(tick_interval)) words = call_.conversation.listen();
      lock.lock();
    } catch (const std::system_error&) {
      if (!lock) lock.lock();
      look();
      fail({ErrorCode::peer_lost, call_.title + " has died"});
    } catch (...) {
      if (!lock) lock.lock();
      fail(as_error(std::current_exception()));
    }
  }
}

void ClientEnd::hear_all(std::vector<gateway::Heard> words) {
  for (gateway::Heard& heard : words) {
    if (const auto* fault = std::get_if<Fault>(&heard.word)) {
      look();
      if (fault->code != ErrorCode::protocol) throw fault->error();
      throw Error(fault->code, fmt::format("{} has disconnected this client: {}", call_.title, fault->what));
    }
    hear(heard);
  }
}

// Silence is counted in ticks, so that a pause of this process blames nobody.
void ClientEnd::keep_time() {
  const Clock::time_point now = Clock::now();
  sweep([&](const Pending& call) -> std::optional<Error> {
    if (call.time_left() > Seconds::zero()) return std::nullopt;
    return Error(ErrorCode::timeout,
                 fmt::format("a call on {} timed out after {} s. `troupe status` shows what holds it up",
                             title_, call.timeout.count()));
  });
  if (now - last_tick_ < tick_interval) return;
  last_tick_ = now;
  const std::uint64_t beat = reinterpret_cast<const gateway::BoardWords*>(theirs_.memory.get())
                                 ->beat.load(std::memory_order_relaxed);
  silence_ = std::exchange(beat_, beat) == beat ? silence_ + tick_interval : Seconds::zero();
  if (silence_ >= call_.peer_timeout)
    fail({ErrorCode::peer_silent,
          fmt::format("{} is frozen: it was silent for {} s", call_.title, call_.peer_timeout.count())});
}

}  // namespace troupe::detail
