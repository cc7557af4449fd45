// How a process joins a job: it meets the other ranks, learns where they listen, and gets a Network with
// which to reach them. Ranks normally meet at a "root", a rendezvous server that rank 0 runs until all have
// connected (see rendezvous/root.hpp). Joining blocks the calling thread, and the event loop need not be
// running.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "messages/setup.hpp"
#include "platform/settings/launcher.hpp"
#include "transport/io_context.hpp"
#include "transport/network.hpp"
#include "transport/settings.hpp"

namespace troupe {

/// A joining process's side of the decision to use the network of an earlier job, instead of making another.
/// The join calls it on the joining thread.
class NetworkSharing {
 public:
  /// The jobs whose networks the process can share.
  [[nodiscard]] virtual std::vector<LiveJob> offers() const = 0;
  /// The root has chosen one of them. Once this returns, peers may open channels for the new communicator.
  virtual void prepare(const SharedJob& chosen) = 0;
  /// All ranks have prepared. The roster has no addresses.
  virtual void finish(Roster roster) = 0;

 protected:
  ~NetworkSharing() = default;
};

/// Which job to join, and as which rank.
struct JoinRequest {
  /// This process's rank, the job's size, and the root's address. The rank is -1 for a process that asks to
  /// be added to a running job.
  Placement placement;
  /// The random key from an Invitation (see `invite`), whose root is already running. If the key is empty,
  /// rank 0 starts the root.
  std::string key;
  /// On rank 0, the encoded SelectionConfig: the rules for choosing each collective's algorithm. The join
  /// gives it to all ranks, so that they choose alike.
  std::string selection{};
  /// 0 for a new job. A running job adds ranks (it "grows") by joining again with the new processes; its
  /// existing ranks then set this to the job's old size.
  int members_before_grow = 0;
  /// The time limit for the join. The default is `Settings::timeout`.
  std::optional<Seconds> timeout{};
  /// If set, it is called every few milliseconds while the rank waits. It can throw to abandon the join.
  std::function<void()> check{};
  /// A Presence is a socket that a process keeps bound. The other ranks of its host take the socket's
  /// disappearance as proof that the process has died. Null makes the join create one. A rank whose job is
  /// growing passes its existing one, which must stay open: a rank that was cut off from the job still
  /// watches it, and would otherwise take this rank for dead and carry on as a second job.
  std::shared_ptr<Presence> presence{};
  /// Null if the job must have a network of its own.
  NetworkSharing* sharing = nullptr;
  /// The root was listening at its addresses before this request was made, so it has ended if they all
  /// refuse.
  bool refusal_is_final = false;
  /// What `troupe status` calls the job's communicators, or empty.
  std::string name{};
};

/// Makes the message in which this rank describes itself and its host when it joins. `time_left` is how much
/// longer the rank will wait for the join.
Hello make_hello(const JoinRequest& join_request, const Settings& settings, Seconds time_left);

/// False if the settings choose a standalone transport, which is one that uses no sockets and no root. For
/// example, the ranks of "mmio" meet in a device's memory.
bool needs_root(const Settings& settings);

/// Where the ranks of a standalone transport meet, such as a device's path. Empty if the job has a root.
std::string standalone_meeting_place(const Settings& settings);

/// Blocks until every rank has joined. The returned network does its work on `io`. It is null if the job
/// shares an earlier one's, as `JoinRequest::sharing` has then been told.
std::unique_ptr<Network> join_job(asio::io_context& io, const JoinRequest& join_request,
                                  const Settings& settings);

/// Starts a root on a background thread, and returns what ranks need to join there. The root listens on a
/// Unix socket, and also on TCP if `hosts` gives names or addresses by which to reach it. If the job cannot
/// form, `on_failure` is called on the root's thread.
Invitation invite(std::vector<std::string> hosts, const Settings& settings,
                  std::function<void(const Error&)> on_failure = {});

}  // namespace troupe
