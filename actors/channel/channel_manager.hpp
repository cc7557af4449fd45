// Opens the channels between this process's rank and the other ranks of its job. A channel is a two-way
// connection with a ChannelActor at each end. Two ranks can have several, told apart by a number called the
// tag. Rank actors get their channels from here.
//
// Channels are opened on demand, so both ends may dial (start to connect) at once. The manager makes sure
// that each ChannelKey (communicator, two ranks and tags) gets exactly one channel actor and one connection:
// the lower rank's connection is kept.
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
    /// The number and size of a channel's buffers, indexed by the channel's tag. A peer that asks for other
    /// values is refused.
    std::vector<Geometry> geometries;
    /// The rank has yet to call `on_joined`.
    bool is_joining = true;
  };

  ChannelManager(Loop& loop, Network& network);

  /// Announces the id of a communicator that this process is about to join. A faster peer may dial before
  /// this process is ready, and is then kept waiting until `attach` or `detach`, instead of being refused.
  [[gnu::noinline]] void expect(std::uint64_t communicator);
  /// Starts to accept channels for the communicator.
  void attach(std::uint64_t communicator, LocalRank local);
  /// The rank has heard from all its neighbours.
  void on_joined(std::uint64_t communicator) { local_ranks_.at(communicator).is_joining = false; }
  /// Sends `close` to each of the communicator's channels, and refuses new ones. The owner gets an `Ended`
  /// message when each channel has stopped, and must then call `free`.
  void detach(std::uint64_t communicator, const CloseChannel& close);

  /// Returns the channel with this key, and creates and dials it if it is new. The communicator must be
  /// attached. The reference stays valid until `free`.
  ChannelActor& acquire(const ChannelKey& key);
  /// Drops the manager's reference to a channel actor that has stopped.
  void free(const ChannelKey& key) { channels_.erase(key); }
  /// Whether the communicator has any channel that has not been freed.
  [[nodiscard, gnu::noinline]] bool has_channels(std::uint64_t communicator) const;

  /// Tells failure detectors when this process was stopped. It lives here because all communicators share it.
  SuspensionWatch& suspensions() { return suspensions_; }

  /// Whether the rank ran on this host, and its process has certainly ended. `rank` is numbered as in the
  /// communicator, which must be attached.
  [[nodiscard]] bool has_ended(std::uint64_t communicator, int rank) const;
  /// The number of the host on which the rank really runs, even if a topology file from the user claims
  /// another.
  [[nodiscard]] int host_of(std::uint64_t communicator, int rank) const;

 private:
  struct Entry {
    ActorRef<ChannelActor> channel;
    /// The manager still wants a connection for this channel. The actor's own state cannot tell that, because
    /// the outcome or a request to close may still be in its mailbox.
    bool connecting = true;
  };

  /// Whether the communicator is still being made by a join, and not by a split or a shrink.
  [[nodiscard]] bool is_joining_job(std::uint64_t communicator) const;
  Entry& create(const ChannelKey& key);
  void connect(const ChannelKey& key);
  void on_shortage(const Shortage& shortage);
  /// Answers a peer's incoming request for a channel, or keeps it if its communicator is only expected.
  void on_offer(const ChannelOffer& offer);
  [[nodiscard]] ChannelVerdict verdict_for(const ChannelRequest& request) const;
  /// Passes the outcome, Linked or Unreachable, to the channel's actor.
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
