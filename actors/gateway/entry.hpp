// Messages as a gateway holds them: counted references to bytes in somebody's pool.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <troupe/message.hpp>
#include <vector>

#include "messages/gateway.hpp"
#include "transport/clients/publication.hpp"

namespace troupe::gateway {

class Entry;

class PoolReader {
 public:
  virtual void forget_pool(std::uint32_t pool) = 0;

 protected:
  ~PoolReader() = default;
};

/// The memory of a producer, or of an incoming channel. It outlives its owner while it has messages.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  Pool(std::uint32_t number, Publication publication) : id(number), memory(std::move(publication)) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  /// The descriptor must lie within the pool.
  Entry admit(const MessageDescriptor& descriptor);
  void add_reader(std::weak_ptr<PoolReader> reader);
  [[nodiscard]] std::size_t messages() const { return items_.size() - spare_.size(); }

  const std::uint32_t id;
  const Publication memory;
  /// For the owner to take. None are kept once it has gone.
  std::vector<Report> reports;
  bool owned = true;

 private:
  friend Entry;

  struct Item {
    Pool* pool = nullptr;
    MessageDescriptor descriptor;
    std::uint32_t references = 0;
    /// The references whose fate is still open.
    std::uint32_t owed = 0;
    Fate fate = Fate::acknowledged;
  };

  void update(Item& item, bool settled);

  std::deque<Item> items_;
  std::vector<Item*> spare_;
  std::vector<std::weak_ptr<PoolReader>> readers_;
  std::shared_ptr<Pool> self_;
};

/// One place that a message has in a gateway; or, with no message, the end of a stream.
/// If it is destroyed before it is settled, its producer hears that it was dropped.
class Entry {
 public:
  Entry() = default;
  Entry(Entry&& other) noexcept
      : deliveries(other.deliveries),
        flags(other.flags),
        serial(other.serial),
        owed_(other.owed_),
        item_(std::exchange(other.item_, nullptr)) {}
  Entry& operator=(Entry&& other) noexcept {
    Entry(std::move(other)).swap(*this);
    return *this;
  }
  ~Entry() {
    if (item_ != nullptr) finish(Fate::dropped);
  }

  [[nodiscard]] bool is_end() const { return item_ == nullptr; }
  [[nodiscard]] MessageDescriptor& descriptor() const { return item_->descriptor; }
  [[nodiscard]] Pool& pool() const { return *item_->pool; }

  /// Another place, whose fate counts too.
  [[nodiscard]] Entry share() const {
    Entry twin;
    twin.item_ = item_;
    twin.owed_ = owed_;
    twin.deliveries = deliveries;
    twin.flags = flags;
    twin.serial = serial;
    ++item_->references;
    item_->owed += owed_ ? 1 : 0;
    return twin;
  }

  /// The bytes stay.
  void settle(Fate fate) {
    if (pay(fate)) item_->pool->update(*item_, true);
  }

  /// Settles it, and lets go.
  void finish(Fate fate) {
    const bool settled = pay(fate);
    Pool::Item& item = *std::exchange(item_, nullptr);
    if (--item.references == 0 || settled) item.pool->update(item, settled);
  }

  std::uint8_t deliveries = 0;
  /// As in a MessageDescriptor.
  std::uint8_t flags = 0;
  /// Its place in its queue's order of arrival. It wraps.
  std::uint32_t serial = 0;

 private:
  friend Pool;

  bool pay(Fate fate) {
    if (!std::exchange(owed_, false)) return false;
    item_->fate = std::max(item_->fate, fate);
    return --item_->owed == 0;
  }

  void swap(Entry& other) noexcept {
    std::swap(deliveries, other.deliveries);
    std::swap(flags, other.flags);
    std::swap(serial, other.serial);
    std::swap(owed_, other.owed_);
    std::swap(item_, other.item_);
  }

  bool owed_ = false;
  Pool::Item* item_ = nullptr;
};

inline Entry Pool::admit(const MessageDescriptor& descriptor) {
  if (!self_) self_ = shared_from_this();
  if (spare_.empty()) spare_.push_back(&items_.emplace_back());
  Entry entry;
  entry.item_ = spare_.back();
  entry.owed_ = true;
  spare_.pop_back();
  Item& item = *entry.item_;
  item.pool = this;
  item.descriptor = descriptor;
  item.references = item.owed = 1;
  item.fate = Fate::acknowledged;
  return entry;
}

inline void Pool::update(Item& item, bool settled) {
  const bool freed = item.references == 0;
  if (owned) {
    Report& report = reports.emplace_back();
    report.ticket = item.descriptor.ticket;
    report.fate = item.fate;
    report.settled = settled;
    report.freed = freed;
  }
  if (!freed) return;
  spare_.push_back(&item);
  if (messages() == 0) self_.reset();  // the last touch
}

inline bool within_limits(const MessageDescriptor& descriptor) {
  return descriptor.bytes <= most_message_bytes && descriptor.header_bytes <= most_header_bytes;
}
/// Throws unless it is.
void check_limits(const MessageDescriptor& descriptor);

}  // namespace troupe::gateway
