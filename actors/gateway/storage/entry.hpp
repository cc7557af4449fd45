// Messages as a gateway holds them in memory: counted references to bytes in somebody's pool.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <troupe/message.hpp>
#include <vector>

#include "messages/gateway.hpp"
#include "transport/clients/single_writer_memory.hpp"

namespace troupe::gateway {

class Entry;
class QueueStore;

/// The part of a Tally that messages count themselves in.
struct FlushCounts {
  /// Its entries that are in memory and have not met their fate.
  std::uint64_t entries = 0;
  /// The messages that point to it.
  std::uint64_t references = 0;
};

class PoolReader {
 public:
  virtual void forget_pool(std::uint32_t pool) = 0;

 protected:
  ~PoolReader() = default;
};

/// The memory of a producer, of an incoming channel, or of messages that were read from the log. It outlives
/// its owner while it has messages.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  Pool(std::uint32_t number, SingleWriterMemory publication) : id(number), memory(std::move(publication)) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  /// The descriptor must lie within the pool. `tally` may be null.
  Entry admit(const MessageDescriptor& descriptor, FlushCounts* tally, std::uint32_t sequence);
  void add_reader(std::weak_ptr<PoolReader> reader);
  [[nodiscard]] std::size_t messages() const { return items_.size() - spare_.size(); }

  const std::uint32_t id;
  const SingleWriterMemory memory;
  /// For the owner to take. None are kept unless it is `owned`.
  std::vector<Freed> freed;
  bool owned = false;
  /// Its producer also consumes, so its messages may be results.
  bool has_results = false;
  /// The store that made it, or null. Only compared.
  const QueueStore* store = nullptr;

 private:
  friend Entry;

  struct Item {
    Pool* pool = nullptr;
    FlushCounts* tally = nullptr;
    MessageDescriptor descriptor;
    std::uint32_t references = 0;
    std::uint32_t sequence = 0;
    bool must_be_kept = false;
    bool logged = false;
  };

  void release(Item& item);

  std::deque<Item> items_;
  std::vector<Item*> spare_;
  std::vector<std::weak_ptr<PoolReader>> readers_;
  std::shared_ptr<Pool> self_;
};

/// What an Entry has besides its message.
struct EntryFields {
  /// Its place in its queue's order of arrival.
  std::uint64_t serial = 0;
  /// Between which snapshots it became unsaved. See Changes.
  std::uint64_t epoch = 0;
  /// For a dead letter, the number of its queue's name; otherwise 0.
  std::uint32_t source = 0;
  std::uint8_t reason = 0;
  /// A dead letter's deliveries in its queue. For a transaction with no result, the workers that it has
  /// passed.
  std::uint8_t attempts = 0;
  std::uint8_t deliveries = 0;
  /// As in a MessageDescriptor.
  std::uint8_t flags = 0;
};

/// One place that a message has in a gateway; or, with no message, the end of a stream.
class Entry : public EntryFields {
 public:
  Entry() = default;
  Entry(Entry&& other) noexcept
      : EntryFields(other), item_(std::exchange(other.item_, nullptr)), counted_(other.counted_) {}
  Entry& operator=(Entry&& other) noexcept {
    Entry moved(std::move(other));
    static_cast<EntryFields&>(*this) = moved;
    std::swap(item_, moved.item_);
    std::swap(counted_, moved.counted_);
    return *this;
  }
  ~Entry() {
    if (item_ != nullptr) release();
  }

  static Entry end(bool incomplete) {
    Entry entry;
    entry.flags = incomplete ? MessageDescriptor::incomplete : 0;
    return entry;
  }

  [[nodiscard]] bool has(std::uint8_t flag) const { return (flags & flag) != 0; }
  [[nodiscard]] bool is_end() const { return item_ == nullptr; }
  /// It is neither an end nor a transaction with no result.
  [[nodiscard]] bool is_message() const { return !is_end() && !has(MessageDescriptor::no_result); }
  [[nodiscard]] MessageDescriptor& descriptor() const { return item_->descriptor; }
  [[nodiscard]] Pool& pool() const { return *item_->pool; }
  [[nodiscard]] const std::byte* bytes() const { return pool().memory.pool() + descriptor().start(); }
  [[nodiscard]] FlushCounts* tally() const { return is_end() ? nullptr : item_->tally; }
  [[nodiscard]] std::uint32_t sequence() const { return item_->sequence; }

  /// Its producer must keep it until a checkpoint covers it, since what came of it is not stored yet.
  void keep_at_producer() const {
    if (!is_end()) item_->must_be_kept = true;
  }

  void mark_logged() const { item_->logged = true; }
  /// It may be all that is left of an entry that was in a log: the same message moved on, or a result.
  [[nodiscard]] bool may_replace_logged() const {
    return item_->logged || pool().store != nullptr || pool().has_results;
  }

  /// Keeps the bytes as they are, but no flush waits for it.
  [[nodiscard]] Entry view() const {
    Entry twin;
    static_cast<EntryFields&>(twin) = *this;
    twin.item_ = item_;
    ++item_->references;
    return twin;
  }
  /// Another place for the message, whose fate counts too.
  [[nodiscard]] Entry copy() const {
    Entry twin = view();
    twin.counted_ = counted_;
    if (counted_) ++item_->tally->entries;
    return twin;
  }
  /// Turns it into a view.
  void settle() {
    if (std::exchange(counted_, false)) --item_->tally->entries;
  }
  /// Lets go of the message.
  void release() {
    settle();
    Pool::Item& item = *std::exchange(item_, nullptr);
    if (--item.references == 0) item.pool->release(item);
  }

 private:
  friend Pool;

  Pool::Item* item_ = nullptr;
  bool counted_ = false;
};

inline Entry Pool::admit(const MessageDescriptor& descriptor, FlushCounts* tally, std::uint32_t sequence) {
  if (!self_) self_ = shared_from_this();
  if (spare_.empty()) spare_.push_back(&items_.emplace_back());
  Entry entry;
  entry.item_ = spare_.back();
  spare_.pop_back();
  Item& item = *entry.item_;
  item.pool = this;
  item.tally = tally;
  item.descriptor = descriptor;
  item.references = 1;
  item.sequence = sequence;
  item.must_be_kept = item.logged = false;
  if (tally == nullptr) return entry;
  entry.counted_ = true;
  ++tally->entries;
  ++tally->references;
  return entry;
}

inline void Pool::release(Item& item) {
  if (owned) freed.push_back({item.descriptor.handle, item.must_be_kept ? 0U : 1U});
  if (item.tally != nullptr) --item.tally->references;
  spare_.push_back(&item);
  if (messages() == 0) self_.reset();  // the last touch
}

inline bool within_limits(const MessageDescriptor& descriptor) {
  return descriptor.bytes <= most_message_bytes && descriptor.header_bytes <= most_header_bytes;
}
/// Throws unless it is.
void check_limits(const MessageDescriptor& descriptor);

}  // namespace troupe::gateway
