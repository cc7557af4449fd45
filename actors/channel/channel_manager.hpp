// Opens the channels between this process's rank and the other ranks of its job.
//
// Channels are opened on demand, so both ends may dial at once. The manager makes sure that each ChannelKey
// (communicator, two ranks and tags) gets exactly one channel actor and one connection.
#pragma once

#include <map>
#include <vector>

#include "actors/channel/channel_actor.hpp"
#include "actors/runtime/suspension_watch.hpp"
#include "transport/network.hpp"

namespace troupe {

/// One manager serves all the communicators of a job in this process. Use it only on the event loop.
class ChannelManager {
 public:
  /// This process's rank in one communicator. `owner` receives the messages of all that rank's channels.
  struct LocalRank {
    ActorRef<ChannelOwner> owner;
    int rank = 0;
    /// For each rank of the communicator, its rank in the whole job.
    std::vector<int> members;
    /// The number and size of a channel's slots, indexed by the channel's tag.
    std::vector<Geometry> geometries;
  };

  ChannelManager(Loop& loop, Network& network);

  /// Announces a communicator that this process is about to join. Peers that dial it are kept waiting until
  /// `attach` or `detach`, instead of being refused.
  [[gnu::noinline]] void expect(std::uint64_t communicator);
  /// Starts to accept channels for the communicator.
  void attach(std::uint64_t communicator, LocalRank local);
  /// Closes the communicator's channels, and refuses new ones. The owner gets an `Ended` message for each
  /// channel, and must then call `free`.
  void detach(std::uint64_t communicator, const CloseChannel& close);

  /// Returns the channel with this key, and creates and dials it if it is new. It stays valid until `free`.
  ChannelActor& acquire(const ChannelKey& key);
  void free(const ChannelKey& key) { channels_.erase(key); }
  [[nodiscard, gnu::noinline]] bool has_channels(std::uint64_t communicator) const;

  SuspensionWatch& suspensions() { return suspensions_; }

  /// Whether this host's kernel proves that the rank's process has ended. The communicator must be attached.
  [[nodiscard]] bool has_ended(std::uint64_t communicator, int rank) const;
  /// The host on which the rank really runs, even if a user's rank table claims another.
  [[nodiscard]] int host_of(std::uint64_t communicator, int rank) const;

 private:
  struct Entry {
    ActorRef<ChannelActor> channel;
    /// The manager still wants a connection for this channel. The actor's own state cannot tell that, because
    /// the outcome or a request to close may still be in its mailbox.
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
  /// Incoming connections for communicators that are expected but not yet attached.
  std::map<std::uint64_t, std::vector<ChannelOffer>> early_offers_;
  std::map<ChannelKey, Entry> channels_;
  std::uint64_t last_id_ = 0;
  SuspensionWatch suspensions_;
};

}  // namespace troupe
