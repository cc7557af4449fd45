#pragma once

#include "tests/simulation/client.hpp"

namespace troupe::sim {

/// A message, or the end of a stream, as a program gets it.
struct Delivery {
  [[nodiscard]] bool has(std::uint8_t flag) const { return (descriptor.flags & flag) != 0; }
  [[nodiscard]] bool is_end() const { return has(gateway::MessageDescriptor::ends_stream); }

  gateway::MessageDescriptor descriptor;
  /// Stays mapped while the program has the message, also if its gateway has gone.
  std::shared_ptr<const gateway::SingleWriterMemory> pool;
  int connection = 0;
};

/// Follows api/gateway/consumer.cpp.
class Consumer final : public Client {
 public:
  Consumer(ClientProgram& program, const std::string& queue);

  /// True if `take` has something to give.
  bool peek();
  /// The same, for a program that waits in `receive`: if there is nothing, the gateway hears that it asks.
  bool ask();
  Delivery take();
  void answer(const Delivery& delivery, gateway::Ack::Kind kind);
  void close();

 private:
  void resume(const gateway::Admission& admission) override;
  void pump() override { rings_->arm(); }
  void on_control_message(const gateway::ControlMessage& word,
                          const std::shared_ptr<const FileDescriptor>& file) override;
  void suspend() override;
  bool read_ring();
  bool is_new_end(const gateway::MessageDescriptor& end);
  void note_given_back();
  void write(const gateway::Ack& answer);
  void give_back_unseen();
  void check_payload(const Delivery& delivery) const;

  std::optional<gateway::Rings<gateway::Ack, gateway::MessageDescriptor>> rings_;
  std::map<std::uint32_t, std::shared_ptr<const gateway::SingleWriterMemory>> pools_;
  /// Read from the ring, and not shown to the program.
  std::deque<Delivery> unseen_;
  bool asking_ = false;
  /// How many answers it had written after the last that gave a message back.
  std::uint64_t last_given_back_ = 0;
  std::uint64_t last_end_ = 0;
  bool end_may_repeat_ = false;
};

}  // namespace troupe::sim
