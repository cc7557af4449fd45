// A group as a source: its members' messages, in order of transaction.
#pragma once

#include <map>

#include "actors/gateway/store.hpp"

namespace troupe::gateway {

class Merge final : public Inlet {
 public:
  explicit Merge(std::string title) : title_(std::move(title)) {}

  [[nodiscard]] std::size_t size() const { return held_.size(); }
  void clear() { held_.clear(); }

  Entry* peek() override;
  Entry pop() override;
  [[nodiscard]] Clock::time_point due() const override;
  [[nodiscard]] std::string awaits() const override;

  GroupConfig config;
  std::vector<std::shared_ptr<Store>> members;
  Counts counts;

 private:
  struct Held {
    Entry entry;
    Clock::time_point due;
  };

  [[nodiscard]] bool has_next() const { return !held_.empty() && held_.begin()->first - 1 <= passed_; }
  bool gather();

  std::string title_;
  std::multimap<std::uint64_t, Held> held_;
  std::uint64_t passed_ = 0;
  Entry end_;
};

}  // namespace troupe::gateway
