// The tasks behind a producer's futures.
#pragma once

#include "api/gateway/producer_end.hpp"

namespace troupe::detail {

struct ProducerEnd::Lent final : Finished {
  void* take() override { return &loan; }
  Loan loan;
};

struct ProducerEnd::Borrowing final : Pending {
  Borrowing(const Self& self, Seconds limit, const MessageDescriptor& wanted)
      : Pending(self, limit), shape(wanted) {}
  void* take() override {
    rethrow();
    return &loan;
  }
  MessageDescriptor shape;
  Loan loan;
};

struct ProducerEnd::Sending final : Pending {
  Sending(const Self& self, std::uint64_t number, Seconds limit = never)
      : Pending(self, limit), sequence(number) {}
  void* take() override {
    rethrow();
    return nullptr;
  }
  std::uint64_t sequence;
};

struct ProducerEnd::Flushing final : Pending {
  Flushing(const Self& self, Seconds limit, std::uint32_t number)
      : Pending(self, limit), generation(number) {}
  void* take() override {
    rethrow();
    return &fates;
  }
  std::uint32_t generation;
  Fates fates;
};

}  // namespace troupe::detail
