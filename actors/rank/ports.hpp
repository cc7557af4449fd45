// A rank's connections to the other ranks of its communicator. Each pair of ranks has up to four connections,
// called channels: one in each "lane", or class of traffic. A Port (actors/channel/port.hpp) is the handle
// through which the rank sends and receives on one channel.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "actors/channel/channel_manager.hpp"
#include "actors/channel/port.hpp"
#include "algorithms/communicator_info.hpp"

namespace troupe {

/// What a channel carries. Each lane has its own flow control, so that none can block another.
/// - `control`: heartbeats, and news of failures.
/// - `collective`: the data of collectives.
/// - `message`: sends and receives.
/// - `window`: one-sided calls, such as put and get.
///
/// The numeric value is the channel's tag, by which the ChannelManager tells a pair's channels apart.
enum class Lane : std::uint8_t { control, collective, message, window };

/// A callback for listing unfinished calls. `awaited` is the rank that the call waits for, or -1 if there is
/// no particular one.
using CallVisitor = std::function<void(Call& call, int awaited)>;

/// The ports of one rank actor, indexed by lane and peer. All parts of the rank actor share this object, so
/// it also gives them the rank's number and its tracer. A port stays valid as long as this object. Use it
/// only on the event loop.
class Ports {
 public:
  /// `communicator` is the communicator's id. `group` gives its size, and the sizes of its channels' buffers.
  Ports(Loop& loop, ChannelManager& manager, std::uint64_t communicator, int rank,
        const CommunicatorInfo& group);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// The number and size of a channel's buffers, indexed by lane.
  [[nodiscard]] const std::vector<Geometry>& geometries() const { return geometries_; }

  /// Returns the port, and starts to connect it if this is its first use.
  Port& at(Lane lane, int peer) {
    Port* const port = lanes_[static_cast<std::size_t>(lane)].by_peer[peer];
    return port != nullptr ? *port : open(lane, peer);
  }
  Port& at(ChannelEnd end) { return at(static_cast<Lane>(end.tag), end.peer); }
  /// The lane's ports, indexed by peer. An entry is null until `at` has been called for it.
  [[nodiscard]] std::span<Port* const> by_peer(Lane lane) const {
    return lanes_[static_cast<std::size_t>(lane)].by_peer;
  }

  /// The lane's ports that exist, connected or not, in the order of their first use.
  [[nodiscard]] const std::vector<std::unique_ptr<Port>>& created(Lane lane) const {
    return lanes_[static_cast<std::size_t>(lane)].created;
  }

  /// Sends a control message on every existing port, or on those of one lane.
  void notify_all(const Notice& notice);
  void notify_all(Lane lane, const Notice& notice);
  /// Records that the peer has closed its communicator normally. If a port to that peer then cannot connect,
  /// its error says that the peer has left.
  void on_goodbye(int peer);

  /// Whether the peer ran on this host, and its process has certainly ended.
  [[nodiscard]] bool has_ended(int peer) const { return manager_.has_ended(communicator_, peer); }
  /// A number that is the same for ranks on the same host.
  [[nodiscard]] int host_of(int peer) const { return manager_.host_of(communicator_, peer); }

  /// Announces the id of a communicator that this rank is about to join. Peers that connect to it early are
  /// then kept waiting, and not refused.
  [[gnu::noinline]] void expect_communicator(std::uint64_t communicator);

  /// Temporary memory for one step of a plan, which all the rank's executors share.
  std::vector<std::byte>& staging() { return staging_; }

  /// Null unless TROUPE_TRACE is set.
  [[nodiscard]] Tracer* tracer() const { return tracer_; }
  /// Sets the tracer of all ports, present and future. The caller owns it. Null turns tracing off.
  void trace_to(Tracer* tracer);
  /// Records the start of a call in the trace, if there is one. `overlaps` marks a collective that may run
  /// together with others.
  void begin(const Call& call, bool overlaps = false) const {
    if (tracer_ != nullptr) [[unlikely]]
      trace(call, true, overlaps);
  }
  /// Records the end of a call in the trace, if there is one, and completes the call. The call may be
  /// destroyed at once.
  void finish(Call& call) const {
    if (tracer_ != nullptr) [[unlikely]]
      trace(call, false);
    if (call.gpu) [[unlikely]]
      end_on_gpu(call);
    call.finish();
  }

 private:
  struct LanePorts {
    std::vector<Port*> by_peer;
    std::vector<std::unique_ptr<Port>> created;
  };

  [[gnu::noinline]] static void end_on_gpu(Call& call);
  [[gnu::cold, gnu::noinline]] Port& open(Lane lane, int peer);
  [[gnu::cold, gnu::noinline]] void trace(const Call& call, bool begins,
                                          bool overlaps = false) const noexcept;

  Loop& loop_;
  ChannelManager& manager_;
  std::uint64_t communicator_;
  int rank_;
  int size_;
  Tracer* tracer_ = nullptr;
  /// The `buffer_limit` of every port: how many bytes of each shared-memory buffer it should normally touch.
  std::size_t buffer_limit_;
  std::vector<Geometry> geometries_;
  std::array<LanePorts, 4> lanes_;
  std::vector<std::byte> staging_;
};

}  // namespace troupe
