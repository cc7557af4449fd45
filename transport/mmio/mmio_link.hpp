// A link between two ranks over an MMIO region (mapped memory that they share).
#pragma once

#include <optional>

#include "transport/stream_link.hpp"

namespace troupe::mmio {

class Multiplexer;

/// One of the links to a peer. All those links share one pair of rings through a Multiplexer, which tells
/// them apart by their `channel` numbers. The link's frame slots are in private memory, so a reduction never
/// reads device memory.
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

  // The Multiplexer calls the rest.

  [[nodiscard]] bool has_output() const { return !outgoing_.empty(); }
  [[nodiscard]] bool closing() const { return linger_until_.has_value(); }
  /// Moves the next outgoing bytes into `room`, and returns how many it moved.
  std::size_t fill(std::span<std::byte> room);
  void receive(std::span<const std::byte> bytes);
  /// Reports that nothing more will arrive. The observer is told after it has received everything that came
  /// before.
  void end(const Error& cause);
  /// Delivers what arrived before `start`, and finishes a `close` whose linger time has passed.
  void catch_up();
  /// Called when the multiplexer is destroyed before the link.
  void detach() { multiplexer_ = nullptr; }

 private:
  void write() override;
  void deliver(std::span<const std::byte> bytes);
  void finish(const Error& cause);

  /// Null once the link has ended.
  Multiplexer* multiplexer_;
  std::uint64_t channel_;
  /// The peer may send, or hang up, before `start` has given this end an observer. These two members hold
  /// that input.
  std::vector<std::byte> early_;
  std::optional<Error> early_end_;
  std::optional<std::chrono::steady_clock::time_point> linger_until_;
};

}  // namespace troupe::mmio
