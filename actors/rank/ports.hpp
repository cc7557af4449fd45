// A rank's ports, by lane and peer.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "actors/channel/channel_manager.hpp"
#include "actors/channel/port.hpp"
#include "algorithms/group.hpp"

namespace troupe {

/// A channel's tag. Each lane has its own credits, so that none can hold another up.
enum class Lane : std::uint8_t { control, collective, message, window };

/// Is shown an unfinished call, with the rank that it waits for or else -1.
using CallVisitor = std::function<void(Call& call, int awaited)>;

class Ports {
 public:
  Ports(Loop& loop, ChannelManager& manager, std::uint64_t communicator, int rank, const Group& group);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const std::vector<Geometry>& geometries() const { return geometries_; }

  /// Opens the channel on first use.
  Port& at(Lane lane, int peer) {
    Port* const port = lanes_[static_cast<std::size_t>(lane)].by_peer[peer];
    return port != nullptr ? *port : open(lane, peer);
  }
  Port& at(ChannelEnd end) { return at(static_cast<Lane>(end.tag), end.peer); }
  /// Null where `at` has not been called.
  [[nodiscard]] std::span<Port* const> by_peer(Lane lane) const {
    return lanes_[static_cast<std::size_t>(lane)].by_peer;
  }

  [[nodiscard]] const std::vector<std::unique_ptr<Port>>& opened(Lane lane) const {
    return lanes_[static_cast<std::size_t>(lane)].opened;
  }

  void notify_all(const Notice& notice);
  void notify_all(Lane lane, const Notice& notice);
  /// Lets the ports to a peer that has said goodbye give that as the reason why they cannot connect.
  void on_goodbye(int peer);

  [[nodiscard]] bool has_ended(int peer) const { return manager_.has_ended(communicator_, peer); }
  [[nodiscard]] int host_of(int peer) const { return manager_.host_of(communicator_, peer); }

  /// Keeps the dials that come for a new communicator until this rank has joined it.
  [[gnu::noinline]] void expect_communicator(std::uint64_t communicator);

  /// Null unless the rank is traced.
  [[nodiscard]] Tracer* tracer() const { return tracer_; }
  void trace_to(Tracer* tracer);
  /// Shows the trace, if there is one, that a call begins.
  void begin(const Call& call) const {
    if (tracer_ != nullptr) [[unlikely]]
      trace(call, true);
  }
  /// Finishes a call that the trace may have seen begin.
  void finish(Call& call) const {
    if (tracer_ != nullptr) [[unlikely]]
      trace(call, false);
    call.finish();
  }

 private:
  struct LanePorts {
    std::vector<Port*> by_peer;
    std::vector<std::unique_ptr<Port>> opened;
  };

  [[gnu::cold, gnu::noinline]] Port& open(Lane lane, int peer);
  [[gnu::cold, gnu::noinline]] void trace(const Call& call, bool begins) const noexcept;

  Loop& loop_;
  ChannelManager& manager_;
  std::uint64_t communicator_;
  int rank_;
  int size_;
  Tracer* tracer_ = nullptr;
  std::size_t room_;
  std::vector<Geometry> geometries_;
  std::array<LanePorts, 4> lanes_;
};

}  // namespace troupe
