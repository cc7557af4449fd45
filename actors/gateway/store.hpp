// The messages that wait in one queue.
#pragma once

#include "actors/gateway/source.hpp"

namespace troupe::gateway {

struct Counts {
  std::uint64_t received = 0;
  std::uint64_t sent = 0;
  std::uint64_t redelivered = 0;
  std::uint64_t dead_lettered = 0;
  std::uint64_t dropped = 0;
  std::uint64_t late = 0;
};

class Store final : public Inlet, public Outlet {
 public:
  explicit Store(std::string name) : title(std::move(name)) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::size_t free_places() const {
    return config.overwrite ? config.depth : config.depth - std::min(size_, config.depth);
  }
  /// Something follows the first end.
  [[nodiscard]] bool has_sequel() const {
    return entries_.end() - std::ranges::find_if(entries_, &Entry::is_end) > 1;
  }
  void put_back(Entry entry);
  void put_back_end() {
    if (entries_.empty() || !entries_.front().is_end()) entries_.emplace_front();
  }
  void clear();

  bool has_room(std::size_t bytes) override {
    if (config.overwrite || fits(bytes)) return true;
    pressed_ = true;
    return false;
  }
  void take(Entry entry) override;
  std::size_t places() override { return config.max_bytes == 0 ? free_places() : 0; }
  void take_run(std::span<Entry> run) override;
  void publish() override { wake(reader); }
  [[nodiscard]] std::size_t load() const override { return size_ + unacknowledged; }
  [[nodiscard]] bool live() const override { return routed || fit_consumers > 0; }
  [[nodiscard]] Blame blame() const override;

  Entry* peek() override;
  Entry pop() override;
  void pop_run(std::size_t most, std::vector<Entry>& run) override;
  void pause() override {
    if (on_room) on_room();
  }
  [[nodiscard]] Clock::time_point due() const override {
    return holds_back() ? batch_due_ : Clock::time_point::max();
  }
  [[nodiscard]] std::string awaits() const override;

  const std::string title;
  QueueConfig config;
  Counts counts;
  std::weak_ptr<Source> reader;
  std::function<void()> on_room;
  bool routed = false;
  /// Its gateway is draining, so a batch may never fill.
  bool hurried = false;
  int fit_consumers = 0;
  std::size_t unacknowledged = 0;

 private:
  // A message that is larger than the whole queue passes alone.
  [[nodiscard]] bool fits(std::size_t bytes) const {
    return size_ < config.depth &&
           (config.max_bytes == 0 || size_ == 0 || bytes_ + bytes <= config.max_bytes);
  }
  [[nodiscard]] bool holds_back() const {
    return gathering_ && config.batch_count > 0 && size_ > 0 && !entries_.front().is_end();
  }
  void overwrite_oldest();
  bool open_batch();

  std::deque<Entry> entries_;
  std::size_t size_ = 0;
  std::size_t bytes_ = 0;
  std::uint64_t last_transaction_ = 0;
  /// A message has not fitted since the last one left.
  bool pressed_ = false;
  std::size_t left_in_batch_ = 0;
  Clock::time_point batch_due_ = Clock::time_point::max();
  bool gathering_ = false;
};

}  // namespace troupe::gateway
