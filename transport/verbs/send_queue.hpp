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
  /// Adds an empty write that asks for a completion. The peer's program never sees it. Most requests ask for
  /// none, so `idle` can stay false after they have finished. A closing link adds a probe, whose completion
  /// covers all earlier requests, and then waits for `idle`.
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
    /// Forces a completion for this request. Reads, reported copies and requests that use a window always get
    /// one, and so does one request in every half queue, since only a completion frees places in the queue.
    bool signalled = false;
    bool reported = false;
    std::shared_ptr<const MemoryRegion> window{};
  };

  /// Numbers the work and builds its request, which points into `work`.
  ibv_send_wr request_for(Work& work);

  QueuePair& pair_;
  /// The entries before `backlog_start_` have already been posted.
  std::vector<Work> backlog_;
  std::size_t backlog_start_ = 0;
  /// Posted work, indexed by request number modulo the queue's depth.
  std::vector<Work> in_flight_;
  /// Scratch space in which `post` links its requests.
  std::vector<ibv_send_wr> chain_;
  /// Requests are numbered from 1. This is the number of the last that was posted.
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  /// The last request that asked for a completion.
  std::uint64_t last_signalled_ = 0;
  /// The last RDMA read. Until it completes, later writes and sends are fenced, so that they cannot overtake
  /// it.
  std::uint64_t last_read_ = 0;
  std::uint64_t reported_copies_ = 0;
};

}  // namespace troupe::verbs
