#include "actors/rank/pending_calls.hpp"

#include <new>

namespace troupe {

Call* PendingCalls::find(const Call* address) {
  if (!index_) {
    Call* call = first_;
    for (std::size_t searched = 0; searched < max_searched; ++searched, call = call->next) {
      if (call == nullptr || call == address) return call;
    }
    auto index = std::make_unique<std::unordered_set<Call*>>();
    for_each([&](Call& each) { index->insert(&each); });
    index_ = std::move(index);
  }
  const auto found = index_->find(const_cast<Call*>(address));
  return found != index_->end() ? *found : nullptr;
}

void PendingCalls::add_to_index(Call& call) noexcept {
  try {
    index_->insert(&call);
  } catch (const std::bad_alloc&) {
    index_ = nullptr;
  }
}

void PendingCalls::remove_from_index(Call& call) noexcept {
  index_->erase(&call);
  if (index_->size() < max_searched / 2) index_ = nullptr;
}

}  // namespace troupe
