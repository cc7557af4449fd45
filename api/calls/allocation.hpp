// The ownership of a window's memory. A window is memory that other ranks can read and write directly.
#pragma once

#include "api/communicator/member.hpp"
#include "platform/os/window_memory.hpp"

namespace troupe::detail {

/// Owns this rank's part of one window. The public `Window`, its one-sided channels and their unfinished
/// calls share the allocation. The constructor registers the memory with the rank actor, the object that runs
/// this rank's calls and serves its peers' accesses. The destructor marks the memory as withdrawn, so that
/// peers stop using it, and unregisters it.
class Allocation {
 public:
  /// `member` is the implementation of the communicator. `id` identifies the window on every rank of that
  /// communicator. `label` encodes the caller's `CallOptions::type_name`, which later puts and gets must
  /// repeat. Throws if the host cannot provide the memory.
  Allocation(const std::shared_ptr<Member>& member, std::uint64_t id, std::size_t count, DataType type,
             TypeLabel label)
      : member_(member),
        memory_(std::make_shared<WindowMemory>(id, count * size_of(type))),
        view_(memory_->data(), count, type),
        label_(label) {
    member->tell(AddWindow{memory_});
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  ~Allocation() {
    if (fork_guard_.inherited()) return;
    memory_->retire();
    if (const auto member = member_.lock()) member->tell(RemoveWindow{id()});
  }

  [[nodiscard]] std::uint64_t id() const { return memory_->id(); }
  [[nodiscard]] View view() const { return view_; }
  [[nodiscard]] TypeLabel label() const { return label_; }
  [[nodiscard]] bool belongs_to(const std::shared_ptr<Member>& member) const {
    return member_.lock() == member;
  }

 private:
  /// Stops a forked child, which shares the memory, from withdrawing its parent's window.
  ForkGuard fork_guard_;
  /// Weak, because a window may outlive its communicator.
  std::weak_ptr<Member> member_;
  std::shared_ptr<WindowMemory> memory_;
  View view_;
  TypeLabel label_;
};

}  // namespace troupe::detail
