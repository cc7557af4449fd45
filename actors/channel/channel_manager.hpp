// Gives each channel identity one actor and one stable id, whichever end asks first. Runs on the loop.
#pragma once

#include <map>
#include <vector>

#include "actors/channel/channel_actor.hpp"
#include "actors/runtime/suspension_watch.hpp"
#include "transport/network.hpp"

namespace troupe {

class ChannelManager {
 public:
  /// A communicator's rank, as its channels need to know it.
  struct LocalRank {
    ActorRef<ChannelOwner> owner;
    int rank = 0;
    /// The job rank of each rank.
    std::vector<int> members;
    /// By tag.
    std::vector<Geometry> geometries;
  };

  ChannelManager(Loop& loop, Network& network);

  /// Keeps peers that dial this communicator waiting until it is attached or detached, instead of refusing
  /// them.
  [[gnu::noinline]] void expect(std::uint64_t communicator);
  void attach(std::uint64_t communicator, LocalRank local);
  /// Closes the communicator's channels, and refuses new ones. The owner hears `Ended` for each.
  void detach(std::uint64_t communicator, const CloseChannel& close);

  /// The channel of this identity, which starts to connect if it is new. It lives until `free`.
  ChannelActor& acquire(const ChannelKey& key);
  void free(const ChannelKey& key) { channels_.erase(key); }
  [[nodiscard, gnu::noinline]] bool has_channels(std::uint64_t communicator) const;

  SuspensionWatch& suspensions() { return suspensions_; }

  // For a rank of a communicator that is attached.
  /// See `Network::has_ended`.
  [[nodiscard]] bool has_ended(std::uint64_t communicator, int rank) const;
  /// Where it really runs, whatever a rank table says.
  [[nodiscard]] int host_of(std::uint64_t communicator, int rank) const;

 private:
  struct Entry {
    ActorRef<ChannelActor> channel;
    /// Still without a link, and not given up.
    bool connecting = true;
  };

  Entry& create(const ChannelKey& key);
  void connect(const ChannelKey& key);
  void on_accept_failure(const Error& cause);
  void on_offer(const ChannelOffer& offer);
  [[nodiscard]] ChannelVerdict verdict_for(const ChannelRequest& request) const;
  template <class Outcome>
  void finish_connecting(const ChannelKey& key, const Outcome& outcome);

  Loop& loop_;
  Network& network_;
  std::map<std::uint64_t, LocalRank> local_ranks_;
  std::map<std::uint64_t, std::vector<ChannelOffer>> early_offers_;
  std::map<ChannelKey, Entry> channels_;
  std::uint64_t last_id_ = 0;
  SuspensionWatch suspensions_;
};

}  // namespace troupe
