// The interface through which a rank gets links to the other ranks of its job. Joining a job returns a
// Network (see join.hpp). All calls and callbacks are on the thread that holds the event loop.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "messages/setup.hpp"
#include "transport/link.hpp"

namespace troupe {

class Presence;

/// A peer's request for a channel, which this end has yet to accept or refuse.
struct ChannelOffer {
  ChannelRequest request;
  /// Call it exactly once. Returns the link if the verdict is `accepted` and the link could be made, and
  /// otherwise null.
  std::function<std::shared_ptr<Link>(ChannelVerdict)> answer;
};

/// A request to connect to a peer and open a channel. At most one of `on_linked` and `on_failed` is called.
struct Dial {
  /// The peer's rank in the whole job.
  int job_rank = 0;
  ChannelRequest request;
  /// Once this returns false, the network may drop the dial and calls neither callback. That happens, for
  /// example, when the peer's own dial has already opened the channel.
  std::function<bool()> is_wanted;
  std::function<void(std::shared_ptr<Link>)> on_linked;
  std::function<void(const Error&)> on_failed;
  /// Where the peer listens. It is needed only if the peer is not in the roster, as with gateways.
  std::optional<PeerAddress> address{};
  /// How long the peer may take to answer once it has been connected to.
  Seconds reply_timeout = never;
};

/// Makes links. The channel manager dials when its rank needs a channel, and answers the offers that come
/// when peers dial.
class Network {
 public:
  virtual ~Network() = default;

  /// This process's rank in the whole job.
  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual const Roster& roster() const = 0;

  /// Starts passing peers' requests to `on_offer`. `on_shortage` is called if a peer cannot be let in because
  /// this process lacks a resource, such as a file descriptor.
  virtual void accept(std::function<void(ChannelOffer)> on_offer,
                      std::function<void(const Error&)> on_shortage) = 0;
  /// Connects with the first allowed transport that reaches the peer. It never calls back before it returns.
  virtual void dial(Dial dial) = 0;

  /// Whether there is proof that the process of `job_rank` has ended or has left the job for good. Only this
  /// host's kernel can give such proof, since a firewall can fake a reset or a refusal.
  [[nodiscard]] virtual bool has_ended(int /*job_rank*/) const { return false; }
  /// The socket that this process keeps bound, so that `has_ended` works for the other ranks of its host.
  /// Null for a standalone transport, and in a job of one rank.
  [[nodiscard]] virtual std::shared_ptr<Presence> presence() const { return nullptr; }
};

}  // namespace troupe
