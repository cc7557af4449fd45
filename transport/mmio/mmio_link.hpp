// One channel's share of a trunk. Its slots are private memory, so nothing is reduced out of the device.
#pragma once

#include <optional>

#include "transport/stream_link.hpp"

namespace troupe::mmio {

class Multiplexer;

class MmioLink final : public StreamLink, public std::enable_shared_from_this<MmioLink> {
 public:
  MmioLink(Multiplexer& multiplexer, std::uint64_t channel, Geometry geometry);
  ~MmioLink() override;

  [[nodiscard]] std::string_view transport() const override { return "mmio"; }
  [[nodiscard]] PollMode poll_mode() const override {
    return has_slots() ? PollMode::memory : PollMode::nothing;
  }

  void start(LinkObserver& observer) override;
  void poll() override;
  void arm() override;
  void close(Seconds linger) override;

  // For the trunk.

  [[nodiscard]] bool has_output() const { return !outgoing_.empty(); }
  [[nodiscard]] bool closing() const { return linger_until_.has_value(); }
  /// Moves the next bytes of the stream into `room`, and says how many.
  std::size_t fill(std::span<std::byte> room);
  void receive(std::span<const std::byte> bytes);
  /// No more will come.
  void end(const Error& cause);
  /// Reports what came before `start`, and ends a close that has lingered long enough.
  void catch_up();
  void detach() { multiplexer_ = nullptr; }

 private:
  void write() override;
  void deliver(std::span<const std::byte> bytes);
  void finish(const Error& cause);

  /// Null once the link has ended.
  Multiplexer* multiplexer_;
  std::uint64_t channel_;
  /// The peer may speak before this end has an observer. These two wait for one.
  std::vector<std::byte> early_;
  std::optional<Error> early_end_;
  std::optional<std::chrono::steady_clock::time_point> linger_until_;
};

}  // namespace troupe::mmio
