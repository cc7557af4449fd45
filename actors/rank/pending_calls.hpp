// An intrusive list of calls (operations such as a send or a put) that have started and not yet finished.
// Messenger and OneSided, which run those calls for a rank, each keep one. The list does not own the calls.
#pragma once

#include <memory>
#include <unordered_set>
#include <utility>

#include "messages/call.hpp"

namespace troupe {

/// A call moves between several work queues, and is on none of them if an exception interrupts a move. It
/// stays on this list throughout, so that a failing rank can always find it and give it the error. The list's
/// pointers are fields of Call, so adding a call cannot fail, and a call can be on only one such list.
class PendingCalls {
 public:
  [[nodiscard]] bool empty() const { return first_ == nullptr; }

  void add(Call& call) noexcept {
    call.previous = last_;
    call.next = nullptr;
    (last_ != nullptr ? last_->next : first_) = &call;
    last_ = &call;
    if (index_) [[unlikely]]
      add_to_index(call);
  }

  void remove(Call& call) noexcept {
    (call.previous != nullptr ? call.previous->next : first_) = call.next;
    (call.next != nullptr ? call.next->previous : last_) = call.previous;
    if (index_) [[unlikely]]
      remove_from_index(call);
  }

  /// Removes the oldest call. The list must not be empty.
  Call& pop() noexcept {
    Call& call = *first_;
    remove(call);
    return call;
  }

  /// Returns the call at this address, or null if it is not on the list. It may then have been destroyed.
  Call* find(const Call* address);

  /// Calls `visit` for each call, oldest first. `visit` may remove the call that it is given.
  template <class Visit>
  void for_each(Visit visit) const {
    for (Call* call = first_; call != nullptr;) visit(*std::exchange(call, call->next));
  }

 private:
  /// A list of up to this many calls is searched without an index.
  static constexpr std::size_t max_searched = 64;

  [[gnu::noinline]] void add_to_index(Call& call) noexcept;
  [[gnu::noinline]] void remove_from_index(Call& call) noexcept;

  Call* first_ = nullptr;
  Call* last_ = nullptr;
  /// All the calls, from when `find` is first used on a long list until the list is short again. Most
  /// programs cancel few calls, and should not pay for it.
  std::unique_ptr<std::unordered_set<Call*>> index_;
};

}  // namespace troupe
