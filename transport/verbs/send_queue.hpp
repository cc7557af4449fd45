// The sending side of an RDMA link (a connection between two ranks or gateways). A link sends three things:
// frames, which are data written to one of the peer's slots (fixed buffers); credits, which tell the peer
// that its frames have been read; and copies to or from a window, which is memory that a rank has allocated
// for direct access. This class turns them into chains of work requests, keeps within the device's limits on
// queue depth and message size, and tracks which requests have completed.
#pragma once

#include <array>

#include "transport/verbs/queue_pair.hpp"

namespace troupe::verbs {

/// Registered memory of this process, with its local key.
struct LocalBuffer {
  const std::byte* data = nullptr;
  std::size_t bytes = 0;
  std::uint32_t key = 0;
  /// The region of the window that holds the bytes, which is kept registered until the work has completed.
  /// Null for bytes in a slot, since slots outlive the queue pair.
  std::shared_ptr<const MemoryRegion> window{};
};

/// Work is done in the order in which it is added. It waits in a backlog until `post` hands it to the device.
class SendQueue {
 public:
  /// `pair` must outlive the queue.
  explicit SendQueue(QueuePair& pair);

  /// Writes the header to `remote`, and the payload directly after it. The peer gets one completion for both.
  void add_frame(const LocalBuffer& header, const LocalBuffer& payload, RemoteAddress remote);
  /// Tells the peer the total number of its frames that this end has released.
  void add_credit(std::uint32_t released);
  /// Adds an RDMA read or write. If `reported` is set, `reported_copies` counts it when it completes.
  void add_copy(RemoteCopy::Direction direction, const LocalBuffer& local, RemoteAddress remote,
                bool reported);
  /// Adds an empty write, which the peer's device acknowledges but its program never sees. Most requests give
  /// no completion, so the queue may not know that they have finished. This one always does, which lets a
  /// closing link wait for `idle`.
  void add_probe();

  /// Posts as much as the device's queue has room for.
  void post();
  /// Records that the request with this `wr_id` has completed, which implies that all earlier ones have.
  void complete(std::uint64_t number);
  /// Forgets all work, after the queue pair has been moved to the error state.
  void abandon();

  /// Whether all work is known to have completed.
  [[nodiscard]] bool idle() const { return completed_ == posted_ && backlog_.empty(); }
  [[nodiscard]] std::uint64_t reported_copies() const { return reported_copies_; }

 private:
  struct Work {
    ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE;
    RemoteAddress remote{};
    std::array<ibv_sge, 2> pieces{};
    /// The immediate data, which is a credit's count.
    std::uint32_t immediate = 0;
    /// Forces a completion for this request. `request_for` also asks for one when it needs to.
    bool signalled = false;
    bool reported = false;
    std::shared_ptr<const MemoryRegion> window{};
  };

  ibv_send_wr request_for(Work& work);

  QueuePair& pair_;
  /// The entries before `backlog_start_` have already been posted.
  std::vector<Work> backlog_;
  std::size_t backlog_start_ = 0;
  /// Posted work, indexed by request number modulo the queue's depth.
  std::vector<Work> in_flight_;
  /// Scratch space in which `post` links its requests.
  std::vector<ibv_send_wr> chain_;
  /// Requests are numbered from 1. These are the numbers of the last that was posted, that is known to have
  /// completed, that asked for a completion, and that was a read.
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t last_signalled_ = 0;
  std::uint64_t last_read_ = 0;
  std::uint64_t reported_copies_ = 0;
};

}  // namespace troupe::verbs
