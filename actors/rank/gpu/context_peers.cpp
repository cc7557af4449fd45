#include "actors/rank/gpu/context_peers.hpp"

namespace troupe {

std::shared_ptr<ContextPeers> ContextPeers::find(std::uint64_t key, const std::vector<int>& ranks) {
  static std::mutex mutex;
  static std::map<std::uint64_t, std::weak_ptr<ContextPeers>> known;
  const std::scoped_lock lock(mutex);
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<ContextPeers> peers = known[key].lock();
  if (peers) return peers;
  known[key] = peers = std::make_shared<ContextPeers>();
  for (const int rank : ranks) peers->positions.try_emplace(rank);
  return peers;
}

std::uint32_t ContextPeers::post(int rank, GpuCall& call) {
  const std::scoped_lock lock(mutex_);
  if (failure_) throw Error(*failure_);
  Posted& latest = posted_[rank];
  latest = {call.job, call.post()};
  return latest.batch;
}

void ContextPeers::throw_if_cut_off() {
  const std::scoped_lock lock(mutex_);
  if (failure_) throw Error(*failure_);
}

void ContextPeers::cut_off(const Error& cause) {
  {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = cause;
  }
  // Nothing changes `posted_` any more.
  for (const auto& [rank, latest] : posted_) latest.job->cancel(latest.batch);
  const Clock::time_point cancelled = Clock::now();
  for (const auto& [rank, latest] : posted_) latest.job->wait_for(latest.batch, cancelled);
}

}  // namespace troupe
