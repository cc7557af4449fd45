#pragma once

#include "tests/simulation/client.hpp"
#include "tests/simulation/oracle.hpp"

namespace troupe::sim {

/// As api/gateway/producer_end.cpp, it numbers what it posts, keeps it until the gateway has committed it,
/// and sends it again after a reconnection.
class Producer final : public Client {
 public:
  Producer(ClientProgram& program, const std::string& queue);

  /// A message's label is its number.
  void post_message(std::uint32_t number, std::uint32_t bytes, std::uint64_t transaction);
  void post_no_result(std::uint64_t transaction);
  void post_end();
  /// False while its pool is full, which it then tells the gateway.
  bool has_room();
  void request_sync();
  /// Of the messages since the last flush, which must have finished. There must be some.
  void start_flush();
  [[nodiscard]] const std::optional<FlushResult>& flush_result() const { return flush_result_; }
  /// Once all is admitted. The caller hangs up when `close_is_stored`.
  void start_close();
  [[nodiscard]] bool close_is_stored() const;
  void corrupt_rings() override;

  // Numbers of descriptors, from 1.
  [[nodiscard]] std::uint64_t posted() const { return slots_.size(); }
  [[nodiscard]] std::uint64_t admitted() const { return admitted_; }
  [[nodiscard]] std::uint64_t synced() const { return synced_; }
  /// The last one whose `send` has finished.
  [[nodiscard]] std::uint64_t sent() const {
    return durability_ == gateway::Durability::power ? std::min(admitted_, synced_) : admitted_;
  }
  [[nodiscard]] bool ended() const { return ended_; }

 private:
  /// A descriptor's ticket is its place among these.
  struct Slot {
    gateway::MessageDescriptor descriptor;
    /// The gateway, or a consumer, may still read its bytes.
    bool in_use = false;
    /// The gateway has not said that it need never be sent again.
    bool kept = false;
  };

  void describe(gateway::Request& request) const override;
  void resume(const gateway::Admission& admission) override;
  void pump() override;
  void post(gateway::MessageDescriptor descriptor);
  void publish();
  void read_progress();
  void read_flush();
  [[nodiscard]] bool is_retained(const Slot& slot) const {
    return slot.kept && slot.descriptor.handle >= committed_;
  }
  [[nodiscard]] std::uint64_t written() const { return first_ + rings_->written(); }

  std::optional<gateway::Rings<gateway::MessageDescriptor, gateway::Freed>> rings_;
  gateway::Durability durability_ = gateway::Durability::crash;
  std::vector<Slot> slots_;
  std::size_t lines_used_ = 0;
  /// How many messages its pool holds.
  std::size_t capacity_;
  bool short_of_room_ = false;

  /// The last one before this connection's ring.
  std::uint64_t first_ = 0;
  std::uint64_t admitted_ = 0;
  std::uint64_t committed_ = 0;
  std::uint64_t synced_ = 0;
  std::uint64_t sync_wanted_ = 0;

  std::uint32_t generation_ = 1;
  /// The last descriptor of the generation that a flush waits for; 0 if none does.
  std::uint64_t flush_sequence_ = 0;
  std::optional<FlushResult> flush_result_;
  /// Messages that were in a queue with no durability when its gateway went away.
  std::uint64_t lost_ = 0;

  bool ended_ = false;
  bool closing_ = false;
  bool close_confirmed_ = false;
};

}  // namespace troupe::sim
