// The tasks behind a producer's futures.
#pragma once

#include "api/gateway/producer_end.hpp"

namespace troupe::detail {

struct ProducerEnd::ReadyLoan final : FinishedTask {
  void* take() override { return &loan; }
  Loan loan;
};

struct ProducerEnd::PendingLoan final : PendingTask {
  PendingLoan(const Self& self, Seconds limit, const MessageDescriptor& wanted)
      : PendingTask(self, limit), shape(wanted) {}
  void* take() override {
    rethrow();
    return &loan;
  }
  MessageDescriptor shape;
  Loan loan;
};

struct ProducerEnd::PendingSend final : PendingTask {
  PendingSend(const Self& self, std::uint64_t number, Seconds limit = never)
      : PendingTask(self, limit), sequence(number) {}
  void* take() override {
    rethrow();
    return nullptr;
  }
  std::uint64_t sequence;
};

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
