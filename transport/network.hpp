// The interface through which a rank gets links (connections, see link.hpp) to the other ranks of its job.
// Joining a job returns a Network (see join.hpp). All calls and callbacks are on the thread that is running
// the event loop.
//
// Each link serves one "channel": one kind of traffic between two ranks of one communicator. To "dial" is to
// ask a peer to open a channel, and the peer sees that request as an "offer". A "job rank" is a process's
// rank in the whole job, as opposed to its rank in a communicator that was split from the job's.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "messages/setup.hpp"
#include "messages/status.hpp"
#include "transport/link.hpp"

namespace troupe {

class Presence;

/// A peer's request for a channel, which this end has yet to accept or refuse.
struct ChannelOffer {
  ChannelRequest request;
  /// Sends the verdict to the peer. Call it exactly once. Returns the link if the verdict is `accepted` and
  /// the link could be made, and otherwise null.
  std::function<std::shared_ptr<Link>(ChannelVerdict)> answer;
};

/// A request to connect to a peer and open a channel. At most one of `on_linked` and `on_failed` is called.
struct Dial {
  /// The peer's rank in the whole job.
  int job_rank = 0;
  ChannelRequest request;
  /// Lets the caller cancel the dial: once this returns false, the network stops trying and calls neither
  /// callback. That happens, for example, when the peer's own dial has already opened the channel.
  std::function<bool()> is_wanted;
  std::function<void(std::shared_ptr<Link>)> on_linked;
  std::function<void(const Error&)> on_failed;
  /// Where the peer listens. Ranks leave it empty, since the roster has their addresses. Gateways have no
  /// roster, and must set it.
  std::optional<PeerAddress> address{};
  /// How long the peer may take to answer once it has been connected to.
  Seconds reply_timeout = never;
  /// The channel is one of those by which a job joins, so a fault may be in its settings and no mere outage.
  bool is_for_join = false;
};

/// Says that this process lacks a resource, such as memory, to let a peer in, and cannot tell that peer so.
struct Shortage {
  Error cause;
  /// The peer has not been turned away, and gets in if the shortage ends.
  bool peer_still_waits = false;
};

/// Makes links. Its user is the channel manager (actors/channel/), which dials when its rank needs a channel,
/// and answers the offers that come when peers dial.
class Network {
 public:
  virtual ~Network() = default;

  /// This process's rank in the whole job.
  [[nodiscard]] virtual int rank() const = 0;
  /// The list of the job's ranks, with each one's host and addresses.
  [[nodiscard]] virtual const Roster& roster() const = 0;

  /// Starts passing peers' requests to `on_offer`.
  virtual void accept(std::function<void(ChannelOffer)> on_offer,
                      std::function<void(const Shortage&)> on_shortage) = 0;
  /// Connects with the first allowed transport that reaches the peer. The callbacks run later, never inside
  /// this call.
  virtual void dial(Dial dial) = 0;

  /// Whether there is proof that the process of `job_rank` has ended or has left the job for good. False
  /// means "not known". It is always false for a rank on another host, because a firewall can cause a TCP
  /// reset or refusal while the process lives.
  [[nodiscard]] virtual bool has_ended(int /*job_rank*/) const { return false; }
  /// The socket that this process keeps bound, so that `has_ended` works for the other ranks of its host.
  /// Null for a transport that uses no sockets, and in a job of one rank.
  [[nodiscard]] virtual std::shared_ptr<Presence> presence() const { return nullptr; }
  /// The network paths to the peers on other hosts with which this rank has a connection.
  [[nodiscard]] virtual std::vector<PathStatus> paths() const { return {}; }
};

}  // namespace troupe
