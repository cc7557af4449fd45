// The task behind `Communicator::batch`: several sends and receives that start together.
#pragma once

#include <troupe/transfer.hpp>
#include <vector>

#include "api/calls/operation.hpp"
#include "api/futures/when_all.hpp"

namespace troupe::detail {

/// Its value has an entry for each receive.
class MessageBatch final : public WhenAll {
 public:
  /// Checks every transfer, and starts none.
  static std::shared_ptr<MessageBatch> of(const std::shared_ptr<Member>& member,
                                          const std::vector<Transfer>& transfers, const CallOptions& options);
  /// Returns a batch of new operations with the same arguments.
  [[nodiscard]] std::shared_ptr<MessageBatch> clone() const;
  /// Gives a finished clone of `prepared` its arguments again.
  void copy_arguments(const MessageBatch& prepared);
  /// True if the batch has finished, and nothing else refers to its operations.
  [[nodiscard]] bool is_reusable() const;

  /// Starts the batch, and returns it, or else a task that has failed with an earlier call's unread error.
  static TaskPtr start(Member& member, std::shared_ptr<MessageBatch> batch);

  void* take() override;

 private:
  [[nodiscard]] Operation& operation(std::size_t index) const {
    return static_cast<Operation&>(*sources_[index]);
  }

  std::vector<Received> received_;
};

}  // namespace troupe::detail
