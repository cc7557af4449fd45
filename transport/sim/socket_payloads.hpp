// The payloads of a simulated link that imitates TCP (sim_link.hpp). Such a link has no fixed slots: each
// frame has memory of its own, or uses that of the link's owner.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "transport/outbox.hpp"
#include "transport/sim/pipe.hpp"

namespace troupe::sim {

/// Serves one end of a link. It uses the owner's memory whenever the interfaces allow, so that an owner which
/// breaks their rules gets wrong data.
class SocketPayloads final : public PayloadAllocator, public PayloadBorrower {
 public:
  std::byte* allocate(std::uint64_t frame, std::size_t bytes) override;
  void lend(std::uint64_t frame, std::span<const std::byte> payload) override;
  void reclaim() override;
  void expect(std::uint64_t frames_seen, const FrameHeader& header, std::byte* place) override;

  /// Makes the packet of the next outgoing frame.
  FramePacket send(const FrameHeader& header);
  /// Returns the payload of a frame that has arrived, which stays valid until its `release`.
  const std::byte* receive(const FramePacket& frame);
  void release() { held_.pop_front(); }

 private:
  struct Outgoing {
    std::shared_ptr<std::vector<std::byte>> room;
    std::shared_ptr<Loan> loan;
  };

  /// The frames that the owner has begun to write, by their numbers.
  std::map<std::uint64_t, Outgoing> outgoing_;
  /// A loan expires when its frame has been released, or lost.
  std::vector<std::weak_ptr<Loan>> loans_;
  std::vector<std::pair<FrameHeader, std::byte*>> expected_;
  std::deque<FramePacket> held_;
  std::uint64_t received_ = 0;
};

}  // namespace troupe::sim
