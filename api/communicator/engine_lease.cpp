#include "api/communicator/engine_lease.hpp"

#include <mutex>
#include <set>
#include <thread>

#include "api/calls/operation.hpp"
#include "api/futures/per_process.hpp"
#include "platform/machine/host_info.hpp"
#include "platform/os/system.hpp"

namespace troupe::detail {
namespace {

struct ShareableEngine {
  std::weak_ptr<Engine> engine;
  // The network namespace in which the engine listens. A thread can move to another.
  std::string host;
  std::thread::id maker;
};

// Oldest first. A forked child starts with none, because it lacks their threads.
struct ShareableEngines {
  std::mutex mutex;
  std::vector<ShareableEngine> entries;
};

// If a process has several ranks, they are its threads. Each thread's own engines come first, so that two
// ranks do not take turns at one event loop.
std::vector<ShareableEngine> shareable_engines() {
  ShareableEngines& engines = PerProcess<ShareableEngines>::get();
  const std::scoped_lock lock(engines.mutex);
  std::vector<ShareableEngine> entries = engines.entries;
  std::ranges::stable_partition(
      entries, [](const ShareableEngine& entry) { return entry.maker == std::this_thread::get_id(); });
  return entries;
}

// The timeout and strict mode belong to a job, and its engine never reads them.
bool can_serve(const Settings& of_engine, Settings wanted) {
  wanted.timeout = of_engine.timeout;
  wanted.timeout_is_argument = of_engine.timeout_is_argument;
  wanted.strict = of_engine.strict;
  wanted.max_waiting_sends = of_engine.max_waiting_sends;
  wanted.small_message_buffer = of_engine.small_message_buffer;
  return wanted == of_engine;
}

const std::string& job_of(const Engine& engine) { return engine.network().roster().job; }

}  // namespace

void make_shareable(const std::shared_ptr<Engine>& engine) {
  if (job_of(*engine).empty()) return;
  ShareableEngine added{engine, read_host_info().host, std::this_thread::get_id()};
  ShareableEngines& engines = PerProcess<ShareableEngines>::get();
  const std::scoped_lock lock(engines.mutex);
  std::erase_if(engines.entries, [](const ShareableEngine& entry) { return entry.engine.expired(); });
  engines.entries.push_back(std::move(added));
}

EngineLease::EngineLease(const Settings& settings) {
  const std::vector<ShareableEngine> entries = shareable_engines();
  if (entries.empty()) return;
  const std::string host = read_host_info().host;
  for (const ShareableEngine& entry : entries) {
    std::shared_ptr<Engine> engine = entry.engine.lock();
    // A program that joins again after losing a peer wants a fresh start: the old connections may be stuck,
    // and the old addresses out of date.
    if (engine && entry.host == host && can_serve(engine->settings(), settings) &&
        !engine->inspector().has_missed_a_peer())
      offered_.push_back(std::move(engine));
  }
}

template <class Message>
std::optional<Error> EngineLease::ask_reserver() {
  BlockingCall call(chosen_->driver());
  chosen_->driver().start(*reserver_, Message{&call});
  call.await(never);
  return call.error;
}

EngineLease::~EngineLease() {
  try {
    if (reserver_) ask_reserver<ChannelReserver::Release>();
  } catch (...) {
    log(LogLevel::warn, as_error(std::current_exception()).what());
  }
}

std::vector<LiveJob> EngineLease::offers() const {
  std::vector<LiveJob> jobs;
  for (const std::shared_ptr<Engine>& engine : offered_) {
    auto job = std::ranges::find(jobs, job_of(*engine), &LiveJob::job);
    if (job == jobs.end()) job = jobs.insert(job, {job_of(*engine), {}});
    job->ranks.push_back(engine->network().rank());
  }
  return jobs;
}

void EngineLease::prepare(const SharedJob& chosen) {
  const auto found = std::ranges::find_if(offered_, [&](const std::shared_ptr<Engine>& engine) {
    return job_of(*engine) == chosen.job && engine->network().rank() == chosen.rank;
  });
  if (found == offered_.end() || !is_joined_communicator(chosen.communicator))
    throw Error(ErrorCode::protocol, "was told by the root to share a job that it had not offered");
  chosen_ = *found;
  offered_.clear();
  communicator_ = chosen.communicator;
  reserver_ = chosen_->loop().spawn<ChannelReserver>(chosen_->channels(), communicator_);
  if (const std::optional<Error> error = ask_reserver<ChannelReserver::Reserve>()) throw Error(*error);
}

void EngineLease::finish(Roster roster) {
  const std::set<int> distinct(roster.shared_ranks.begin(), roster.shared_ranks.end());
  if (distinct.size() != roster.ranks.size() || distinct.size() != roster.shared_ranks.size() ||
      *distinct.begin() < 0 || *distinct.rbegin() >= std::ssize(chosen_->network().roster().ranks))
    throw Error(ErrorCode::protocol, "the root sent a roster that does not fit the job to be shared");
  roster_ = std::move(roster);
}

}  // namespace troupe::detail
