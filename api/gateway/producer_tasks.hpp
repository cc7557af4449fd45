// The tasks of `ProducerEnd`, the client that sends messages to a gateway (Troupe's message broker). A task
// is the state behind the future that a call returns. `ProducerEnd` queues the pending ones, and finishes
// each when the gateway has made enough progress. The future then calls `take`, which throws the task's error
// or returns a pointer to its result. The result stays owned by the task, and is null for a `Future<void>`.
//
// A loan is a buffer in the producer's pool of shared memory, which the application fills and then sends. In
// the constructors, `limit` is the call's timeout.
#pragma once

#include "api/gateway/producer_end.hpp"

namespace troupe::detail {

/// A loan that the pool could grant at once.
struct ProducerEnd::ReadyLoan final : FinishedTask {
  void* take() override { return &loan; }
  Loan loan;
};

/// A loan that waits for room in the pool. `layout` has the sizes of its payload and its header.
struct ProducerEnd::PendingLoan final : PendingTask {
  PendingLoan(const Self& self, Seconds limit, const MessageDescriptor& wanted)
      : PendingTask(self, limit), layout(wanted) {}
  void* take() override {
    rethrow();
    return &loan;
  }
  MessageDescriptor layout;
  Loan loan;
};

/// Waits for the gateway to reach the message with number `sequence`. Sends use it to wait until the queue
/// has accepted the message, and `sync` and `close` to wait for the disk.
struct ProducerEnd::PendingSend final : PendingTask {
  PendingSend(const Self& self, std::uint64_t number, Seconds limit = never)
      : PendingTask(self, limit), sequence(number) {}
  void* take() override {
    rethrow();
    return nullptr;
  }
  std::uint64_t sequence;
};

/// Waits until every message up to the end of `generation` has been acknowledged, dead-lettered (moved to the
/// queue for failed messages) or dropped. A generation is the messages that were sent between two flushes.
struct ProducerEnd::PendingFlush final : PendingTask {
  PendingFlush(const Self& self, Seconds limit, std::uint32_t number)
      : PendingTask(self, limit), generation(number) {}
  void* take() override {
    rethrow();
    return &fates;
  }
  std::uint32_t generation;
  /// How many of the producer's messages so far have had each of those outcomes.
  Fates fates;
};

}  // namespace troupe::detail
