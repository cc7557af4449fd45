// Makes links between the ranks of a job. Everything here runs on the loop.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "messages/setup.hpp"
#include "transport/link.hpp"

namespace troupe {

class Presence;

/// A peer's request for a channel, waiting for a verdict.
struct ChannelOffer {
  ChannelRequest request;
  /// Call it once. Gives the link if the verdict accepts and the link can be made; otherwise null.
  std::function<std::shared_ptr<Link>(ChannelVerdict)> answer;
};

struct Dial {
  int job_rank = 0;
  ChannelRequest request;
  /// Once this is false the dial may be given up, and neither of the others is called.
  std::function<bool()> is_wanted;
  std::function<void(std::shared_ptr<Link>)> on_linked;
  std::function<void(const Error&)> on_failed;
  /// For a peer that is not in the roster.
  std::optional<PeerAddress> address{};
  /// For the peer to answer, once it has been reached.
  Seconds reply_timeout = never;
};

class Network {
 public:
  virtual ~Network() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual const Roster& roster() const = 0;

  /// `on_shortage` hears that some peer cannot be let in, for lack of a resource.
  virtual void accept(std::function<void(ChannelOffer)> on_offer,
                      std::function<void(const Error&)> on_shortage) = 0;
  /// Uses the first allowed transport that reaches the peer. Never calls back before it returns.
  virtual void dial(Dial dial) = 0;

  /// Whether there is proof that this rank's process has ended, or has left the job for good. Only the kernel
  /// of this host can give it, since a firewall can fake whatever comes over the network.
  [[nodiscard]] virtual bool has_ended(int /*job_rank*/) const { return false; }
  /// The socket whose end proves this rank's death to its host. Null over MMIO and in a job of one rank.
  [[nodiscard]] virtual std::shared_ptr<Presence> presence() const { return nullptr; }
};

}  // namespace troupe
