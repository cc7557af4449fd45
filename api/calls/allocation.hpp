#pragma once

#include "api/communicator/member.hpp"
#include "platform/os/window_memory.hpp"

namespace troupe::detail {

/// The caller's hold on a window, which its channels and their calls share.
class Allocation {
 public:
  /// Throws if the host cannot spare the memory.
  Allocation(const std::shared_ptr<Member>& member, std::uint64_t id, std::size_t count, DataType type,
             TypeLabel label)
      : member_(member),
        segment_(std::make_shared<WindowMemory>(id, count * size_of(type))),
        view_(segment_->data(), count, type),
        label_(label) {
    member->tell(AddWindow{segment_});
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  ~Allocation() {
    if (fork_guard_.inherited()) return;
    segment_->retire();
    if (const auto member = member_.lock()) member->tell(RemoveWindow{id()});
  }

  [[nodiscard]] std::uint64_t id() const { return segment_->id(); }
  [[nodiscard]] View view() const { return view_; }
  [[nodiscard]] TypeLabel label() const { return label_; }
  [[nodiscard]] bool belongs_to(const std::shared_ptr<Member>& member) const {
    return member_.lock() == member;
  }

 private:
  ForkGuard fork_guard_;
  std::weak_ptr<Member> member_;
  std::shared_ptr<WindowMemory> segment_;
  View view_;
  TypeLabel label_;
};

}  // namespace troupe::detail
