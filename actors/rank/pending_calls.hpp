// An intrusive list of calls (operations such as a send or a put) that have started and not yet finished.
// Messenger and OneSided, which run those calls for a rank, each keep one. The list does not own the calls.
#pragma once

#include "messages/call.hpp"

namespace troupe {

/// A call moves between several work queues, and is on none of them if an exception interrupts a move. It
/// stays on this list throughout, so that a failing rank can always find it and give it the error. The list's
/// pointers are fields of Call, so no function here allocates or throws, and a call can be on only one such
/// list.
class PendingCalls {
 public:
  [[nodiscard]] bool empty() const { return first_ == nullptr; }

  void add(Call& call) noexcept {
    call.previous = last_;
    call.next = nullptr;
    (last_ != nullptr ? last_->next : first_) = &call;
    last_ = &call;
  }

  void remove(const Call& call) noexcept {
    (call.previous != nullptr ? call.previous->next : first_) = call.next;
    (call.next != nullptr ? call.next->previous : last_) = call.previous;
  }

  /// Removes the oldest call. The list must not be empty.
  Call& pop() noexcept {
    Call& call = *first_;
    remove(call);
    return call;
  }

 private:
  Call* first_ = nullptr;
  Call* last_ = nullptr;
};

}  // namespace troupe
