// The tasks behind a producer's futures. `ProducerEnd` queues the pending ones, and finishes each when the
// gateway has made enough progress. `take` throws a finished task's error, or points to its result.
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

/// Waits for the gateway to reach the message with number `sequence`. Sends use it to wait for admission, and
/// `sync` and `close` to wait for the disk.
struct ProducerEnd::PendingSend final : PendingTask {
  PendingSend(const Self& self, std::uint64_t number, Seconds limit = never)
      : PendingTask(self, limit), sequence(number) {}
  void* take() override {
    rethrow();
    return nullptr;
  }
  std::uint64_t sequence;
};

/// Waits until every message up to the end of `generation` has been acknowledged, dead-lettered or dropped. A
/// generation is the messages that were sent between two flushes.
struct ProducerEnd::PendingFlush final : PendingTask {
  PendingFlush(const Self& self, Seconds limit, std::uint32_t number)
      : PendingTask(self, limit), generation(number) {}
  void* take() override {
    rethrow();
    return &fates;
  }
  std::uint32_t generation;
  Fates fates;
};

}  // namespace troupe::detail
