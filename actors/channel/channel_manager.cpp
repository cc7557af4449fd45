#include "actors/channel/channel_manager.hpp"

#include <fmt/core.h>

#include "messages/communicator_id.hpp"

namespace troupe {

ChannelManager::ChannelManager(Loop& loop, Network& network) : loop_(loop), network_(network) {
  network_.accept([this](const ChannelOffer& offer) { on_offer(offer); },
                  [this](const Shortage& shortage) { on_shortage(shortage); });
}

// A connection could not be accepted, so it is unknown which communicator the peer wanted. Fail them all, or
// the peer would wait until its timeout. If it can still get in, fail only a job that is joining. A job that
// is under way may outlast the shortage, and the one who waits may be a stranger.
void ChannelManager::on_shortage(const Shortage& shortage) {
  const Error& cause = shortage.cause;
  for (const auto& [communicator, local] : local_ranks_) {
    if (shortage.peer_still_waits && !is_joining_job(communicator)) continue;
    Loop::mail(*local.owner,
               Abort{{cause.code(), fmt::format("rank {} {}", local.rank, cause.what()), {local.rank}}});
  }
}

bool ChannelManager::is_joining_job(std::uint64_t communicator) const {
  return local_ranks_.at(communicator).is_joining &&
         (communicator == first_communicator || is_joined_communicator(communicator));
}

void ChannelManager::expect(std::uint64_t communicator) { early_offers_.try_emplace(communicator); }

void ChannelManager::attach(std::uint64_t communicator, LocalRank local) {
  local_ranks_.emplace(communicator, std::move(local));
  if (const auto early = early_offers_.extract(communicator)) {
    for (const ChannelOffer& offer : early.mapped()) on_offer(offer);
  }
}

void ChannelManager::detach(std::uint64_t communicator, const CloseChannel& close) {
  local_ranks_.erase(communicator);
  if (const auto early = early_offers_.extract(communicator)) {
    for (const ChannelOffer& offer : early.mapped()) offer.answer(ChannelVerdict::gone);
  }
  for (auto& [key, entry] : channels_) {
    if (key.communicator != communicator) continue;
    entry.connecting = false;
    loop_.tell(*entry.channel, close);
  }
}

bool ChannelManager::has_channels(std::uint64_t communicator) const {
  const auto first = channels_.lower_bound({communicator});
  return first != channels_.end() && first->first.communicator == communicator;
}

bool ChannelManager::has_ended(std::uint64_t communicator, int rank) const {
  return network_.has_ended(local_ranks_.at(communicator).members.at(rank));
}

int ChannelManager::host_of(std::uint64_t communicator, int rank) const {
  return network_.roster().ranks.at(local_ranks_.at(communicator).members.at(rank)).host;
}

ChannelActor& ChannelManager::acquire(const ChannelKey& key) {
  if (const auto known = channels_.find(key); known != channels_.end()) return *known->second.channel;
  ChannelActor& channel = *create(key).channel;
  connect(key);
  return channel;
}

ChannelManager::Entry& ChannelManager::create(const ChannelKey& key) {
  const ActorRef<ChannelOwner>& owner = local_ranks_.at(key.communicator).owner;
  auto channel = loop_.spawn<ChannelActor>(loop_, owner, key, ++last_id_);
  CafRuntime::monitor(*owner, *channel, Loop::bind_message(*owner, Ended{key}));
  return channels_[key] = {std::move(channel)};
}

template <class Outcome>
void ChannelManager::finish_connecting(const ChannelKey& key, const Outcome& outcome) {
  Entry& entry = channels_.at(key);
  entry.connecting = false;
  loop_.tell(*entry.channel, outcome);
}

void ChannelManager::connect(const ChannelKey& key) {
  const LocalRank& local = local_ranks_.at(key.communicator);
  const Geometry geometry = local.geometries.at(key.local_tag);
  if (key.peer_rank == key.local_rank) {
    finish_connecting(key, Linked{make_loopback_link(geometry)});
    return;
  }
  network_.dial(
      {.job_rank = local.members.at(key.peer_rank),
       .request = {key, geometry, network_.rank()},
       .is_wanted = [this, key] { return channels_.contains(key) && channels_.at(key).connecting; },
       .on_linked = [this,
                     key](std::shared_ptr<Link> link) { finish_connecting(key, Linked{std::move(link)}); },
       .on_failed = [this, key](const Error& cause) { finish_connecting(key, Unreachable{cause}); },
       .is_for_join = is_joining_job(key.communicator)});
}

ChannelVerdict ChannelManager::verdict_for(const ChannelRequest& request) const {
  const ChannelKey key = request.key.mirrored();
  const auto found = local_ranks_.find(key.communicator);
  if (found == local_ranks_.end()) return ChannelVerdict::gone;
  const LocalRank& local = found->second;
  const bool member = key.peer_rank >= 0 && key.peer_rank < std::ssize(local.members) &&
                      key.peer_rank != local.rank && local.members[key.peer_rank] == request.job_rank;
  const bool agreed = key.local_tag >= 0 && key.local_tag < std::ssize(local.geometries) &&
                      key.peer_tag == key.local_tag &&
                      local.geometries[key.local_tag] == request.geometry.mirrored();
  if (key.local_rank != local.rank || !member || !agreed) return ChannelVerdict::gone;

  // When both ends dial, the lower rank's connection is kept.
  const auto known = channels_.find(key);
  const bool wins = known == channels_.end() || (known->second.connecting && key.peer_rank < key.local_rank);
  return wins ? ChannelVerdict::accepted : ChannelVerdict::crossed;
}

void ChannelManager::on_offer(const ChannelOffer& offer) {
  const ChannelKey key = offer.request.key.mirrored();
  if (const auto early = early_offers_.find(key.communicator); early != early_offers_.end()) {
    early->second.push_back(offer);
    return;
  }
  std::shared_ptr<Link> link = offer.answer(verdict_for(offer.request));
  if (!link) return;
  if (!channels_.contains(key)) create(key);
  finish_connecting(key, Linked{std::move(link)});
}

}  // namespace troupe
