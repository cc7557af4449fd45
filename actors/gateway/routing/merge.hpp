// A group as a source: its members' messages, in order of transaction. While it waits for one it takes all
// that its members have, since the awaited one may be behind any of them. What has reached the log is parked
// there, so that only its place in the order stays in memory.
#pragma once

#include <map>

#include "actors/gateway/storage/queue_store.hpp"

namespace troupe::gateway {

class Merge final : public Inlet, public EntryHolder, public Persistent {
 public:
  Merge(GatewayContext& context, std::string key, std::string title);

  [[nodiscard]] std::size_t size() const { return resident_.size() + parked_.size(); }
  [[nodiscard]] std::size_t size_on_disk() const { return parked_.size(); }
  [[nodiscard]] const std::vector<std::shared_ptr<QueueStore>>& members() const { return members_; }
  [[nodiscard]] bool has_member(const QueueStore& store) const;
  [[nodiscard]] bool stores() const;
  /// What it holds goes back to the old members.
  void set_members(std::vector<std::shared_ptr<QueueStore>> members);
  /// Drops what it has in memory.
  void discard();
  void erase();

  [[nodiscard]] std::uint64_t awaited() const { return passed_ + 1; }
  [[nodiscard]] bool is_crowded() const { return size() >= config.depth && !has_next(); }
  void tick();

  Entry* peek() override;
  Entry pop() override;
  [[nodiscard]] Clock::time_point due() const override;
  [[nodiscard]] std::string awaits() const override;

  void for_each_held(const QueueStore& store, const Visit& visit) override;
  void save(Checkpoint& checkpoint) override;

  GroupConfig config;
  MessageCounts counts;

 private:
  struct Key {
    auto operator<=>(const Key&) const = default;

    std::uint64_t transaction = 0;
    std::size_t member = 0;
    std::uint64_t serial = 0;
  };
  struct Resident {
    Entry entry;
    Clock::time_point due;
  };
  struct Parked {
    Clock::time_point due;
    std::uint32_t bytes = 0;
    /// Its member is reading it back.
    bool requested = false;
  };

  [[nodiscard]] bool first_is_parked() const {
    return !parked_.empty() && (resident_.empty() || parked_.begin()->first < resident_.begin()->first);
  }
  [[nodiscard]] const Key& first_key() const {
    return first_is_parked() ? parked_.begin()->first : resident_.begin()->first;
  }
  [[nodiscard]] Clock::time_point first_due() const {
    return first_is_parked() ? parked_.begin()->second.due : resident_.begin()->second.due;
  }
  [[nodiscard]] bool has_next() const { return size() > 0 && first_key().transaction - 1 <= passed_; }
  bool gather();
  bool gather_one(std::size_t member, const Entry& head, Clock::time_point due);
  void park(const Key& key, Entry entry, Clock::time_point due);
  void request_parked();

  GatewayContext& context_;
  std::string key_;
  std::string title_;
  std::vector<std::shared_ptr<QueueStore>> members_;
  std::map<Key, Resident> resident_;
  std::map<Key, Parked> parked_;
  std::size_t resident_bytes_ = 0;
  std::size_t requested_ = 0;
  std::uint64_t passed_ = 0;
  Entry end_;
};

}  // namespace troupe::gateway
