#include "actors/gateway/store.hpp"

#include <fmt/core.h>

namespace troupe::gateway {

void Store::take(Entry entry) {
  if (entry.is_end()) {
    last_transaction_ = 0;
    if (entries_.empty() || !entries_.back().is_end()) entries_.emplace_back();
    return;
  }
  MessageDescriptor& descriptor = entry.descriptor();
  if (descriptor.transaction == 0) descriptor.transaction = ++last_transaction_;
  for (; config.overwrite && !fits(descriptor.bytes); pressed_ = true) overwrite_oldest();
  entry.deliveries = 0;
  entry.flags &= MessageDescriptor::late;
  entry.serial = static_cast<std::uint32_t>(++counts.received);
  ++size_;
  bytes_ += descriptor.bytes;
  entries_.push_back(std::move(entry));
}

[[gnu::flatten]] void Store::take_run(std::span<Entry> run) {
  for (Entry& entry : run) take(std::move(entry));
}

// Ends that come to lie side by side are one, so that they too stay bounded.
[[gnu::noinline]] void Store::overwrite_oldest() {
  const auto oldest = std::ranges::find_if_not(entries_, &Entry::is_end);
  ++counts.dropped;
  --size_;
  bytes_ -= oldest->descriptor().bytes;
  entries_.erase(oldest);
  if (entries_.size() > 1 && entries_[0].is_end() && entries_[1].is_end()) entries_.pop_front();
}

void Store::put_back(Entry entry) {
  ++size_;
  bytes_ += entry.descriptor().bytes;
  const auto is_later = [&](const Entry& other) {
    return other.is_end() || static_cast<std::int32_t>(other.serial - entry.serial) > 0;
  };
  entries_.insert(std::ranges::find_if(entries_, is_later), std::move(entry));
}

void Store::clear() {
  entries_.clear();
  size_ = bytes_ = 0;
}

Entry* Store::peek() {
  if (entries_.empty()) return nullptr;
  Entry& first = entries_.front();
  if (config.batch_count == 0 || first.is_end()) return &first;
  if (left_in_batch_ == 0 && !open_batch()) return nullptr;
  if (entries_.size() == 1 || entries_[1].is_end()) left_in_batch_ = 1;
  first.flags = (first.flags & MessageDescriptor::late) | (left_in_batch_ > 1 ? MessageDescriptor::batch_goes_on : 0);
  return &first;
}

bool Store::open_batch() {
  if (!std::exchange(gathering_, true))
    batch_due_ =
        config.batch_timeout == never ? Clock::time_point::max() : deadline_after(config.batch_timeout);
  const bool has_end = entries_.size() > size_;
  if (size_ < config.batch_count && !has_end && !pressed_ && !hurried && Clock::now() < batch_due_)
    return false;
  left_in_batch_ = std::min(config.batch_count, size_);
  gathering_ = false;
  batch_due_ = Clock::time_point::max();
  return true;
}

Entry Store::pop() {
  Entry entry = std::move(entries_.front());
  entries_.pop_front();
  if (entry.is_end()) return entry;
  if (left_in_batch_ > 0) --left_in_batch_;
  pressed_ = false;
  ++counts.sent;
  --size_;
  bytes_ -= entry.descriptor().bytes;
  return entry;
}

[[gnu::flatten]] void Store::pop_run(std::size_t most, std::vector<Entry>& run) {
  if (config.batch_count > 0) return;
  for (; most > 0 && !entries_.empty() && !entries_.front().is_end(); --most) run.push_back(pop());
}

Blame Store::blame() const {
  if (live()) return {reader.lock().get()};
  return {nullptr,
          title + (unacknowledged > 0 ? " has only overdue consumers" : " has no consumer and no route")};
}

std::string Store::awaits() const {
  return holds_back() ? fmt::format("{} has {} of a batch of {}", title, size_, config.batch_count) : "";
}

}  // namespace troupe::gateway
