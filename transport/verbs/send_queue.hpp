// Turns transfers into chains of work requests, within the device's limits, and follows them to completion.
#pragma once

#include <array>

#include "transport/verbs/queue_pair.hpp"

namespace troupe::verbs {

/// Registered bytes of this process.
struct LocalBuffer {
  const std::byte* data = nullptr;
  std::size_t bytes = 0;
  std::uint32_t key = 0;
  /// Kept until the work has completed. Null for a slot, which outlives the queue pair.
  std::shared_ptr<const MemoryRegion> window{};
};

/// Work is done in the order in which it is added. None reaches the device before `post`.
class SendQueue {
 public:
  explicit SendQueue(QueuePair& pair);

  /// The header's place is `far`, and the payload's follows. It arrives as one completion.
  void add_frame(const LocalBuffer& header, const LocalBuffer& payload, RemoteAddress far);
  void add_credit(std::uint32_t released);
  void add_copy(RemoteCopy::Direction way, const LocalBuffer& near, RemoteAddress far, bool reported);
  /// An empty write, which the peer's device acknowledges and its program never sees. Once it has completed
  /// the queue is `idle`, unless more was added.
  void add_probe();

  /// Posts as much as the device's queue has room for.
  void post();
  /// The request of this number has completed, and so have all before it.
  void complete(std::uint64_t number);
  /// Forgets all work, after the queue pair has halted.
  void abandon();

  [[nodiscard]] bool idle() const { return completed_ == posted_ && backlog_.empty(); }
  [[nodiscard]] std::uint64_t reported_copies() const { return reported_copies_; }

 private:
  struct Work {
    ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE;
    RemoteAddress far{};
    std::array<ibv_sge, 2> pieces{};
    std::uint32_t immediate = 0;
    bool signalled = false;
    bool reported = false;
    std::shared_ptr<const MemoryRegion> window{};
  };

  ibv_send_wr request_for(Work& work);

  QueuePair& pair_;
  /// Those before `backlog_start_` have been posted.
  std::vector<Work> backlog_;
  std::size_t backlog_start_ = 0;
  /// A ring, by request number.
  std::vector<Work> in_flight_;
  std::vector<ibv_send_wr> chain_;
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t last_signalled_ = 0;
  std::uint64_t last_read_ = 0;
  std::uint64_t reported_copies_ = 0;
};

}  // namespace troupe::verbs
