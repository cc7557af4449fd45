// The entries of one queue, in order of serial. New ones are in memory. Once a checkpoint has put them in the
// log they are unloaded, which frees their producers' pools, and they are read back when a reader comes near
// them. store.cpp has the queue, and store_log.cpp its life on disk.
#pragma once

#include "actors/gateway/routing/source.hpp"

namespace troupe::gateway {

struct MessageCounts {
  std::uint64_t received = 0;
  std::uint64_t sent = 0;
  std::uint64_t redelivered = 0;
  std::uint64_t dead_lettered = 0;
  std::uint64_t dropped = 0;
  std::uint64_t late = 0;
};

/// Has entries that it took from a store, and that are still that store's to keep: a consumer, a merge or a
/// link.
class EntryHolder {
 public:
  using Visit = std::function<void(const Entry&)>;
  virtual void for_each_held(const QueueStore& store, const Visit& visit) = 0;

 protected:
  ~EntryHolder() = default;
};

class QueueStore final : public Inlet,
                         public Outlet,
                         public Persistent,
                         public std::enable_shared_from_this<QueueStore> {
 public:
  /// `log_key` is such as "queue/in". It goes on from what the journal has under that key.
  QueueStore(GatewayContext& context, std::string log_key, std::string name);

  void configure(const QueueConfig& next);

  /// The messages that wait, in memory or on disk.
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::size_t size_on_disk() const { return size_on_disk_; }
  [[nodiscard]] std::size_t ends() const { return ends_; }
  [[nodiscard]] std::size_t free_places() const {
    if (config.overwrite) return config.depth;
    return no_results_ < max_no_results ? config.depth - std::min(size_, config.depth) : 0;
  }
  /// It has more than its limits allow, which only what cannot wait may cause.
  [[nodiscard]] bool overfull() const {
    return size_ > config.depth || (config.max_bytes > 0 && size_ > 1 && bytes_ > config.max_bytes);
  }
  /// A queue that was changed to "none" goes on storing until its log is empty.
  [[nodiscard]] bool stores() const { return config.durability != Durability::none || has_log_; }
  [[nodiscard]] bool in_log(const Entry& entry) const { return entry.serial < logged_below_; }
  [[nodiscard]] bool end_is_next() const { return has_front() && entries_.front().is_end(); }
  /// Of the first entry that waits, in memory or on disk.
  [[nodiscard]] std::optional<std::uint64_t> first_serial() const {
    if (has_front()) return entries_.front().serial;
    return on_disk_.empty() ? std::nullopt : std::optional(on_disk_.min());
  }
  /// Tells this end from every other, also after a restart.
  [[nodiscard]] std::uint64_t identify(const Entry& end) const { return end.serial ^ identity_; }
  [[nodiscard]] std::uint64_t identity() const { return identity_; }
  /// It gave the last message that came its transaction number.
  [[nodiscard]] bool numbers_messages() const { return numbers_messages_; }

  /// It has done so in the stream that is open.
  [[nodiscard]] bool numbers_this_stream() const { return last_transaction_ > 0; }

  // For entries that were popped and are held.
  void put_back(Entry entry);
  /// One of them has gone on to another queue.
  void note_change() {
    if (stores()) mark_changed();
  }
  /// The entry leaves the gateway.
  void finish(Entry& entry, Disposition disposition) {
    if (disposition != Disposition::acknowledged) count_failure(entry, disposition);
    changes_.remove_unsaved(entry);
    if (!entry.is_end()) entry.release();
    note_change();
  }
  /// Tells the entry's producer of this fate, though the message goes on.
  void count_failure(Entry& entry, Disposition disposition);
  /// Lets go of the memory of an entry that is in the log. `unpark` puts it back at the front.
  void park(Entry entry);
  void unpark(std::uint64_t serial, std::size_t bytes);
  [[nodiscard]] std::uint64_t next_serial() const { return next_serial_; }
  /// Acknowledges the waiting entry of which this is a view. False if it does not wait here.
  bool withdraw(const Entry& view);
  /// The message that came last has had so many deliveries in another queue.
  void set_last_deliveries(std::uint8_t deliveries) {
    if (!entries_.empty()) entries_.back().deliveries = deliveries;
  }
  /// Drops all that waits.
  void discard();

  bool has_room(std::size_t bytes) override {
    if (config.overwrite || fits(bytes)) return true;
    pressed_ = true;
    return false;
  }
  void take(Entry entry) override;
  std::size_t places() override { return config.max_bytes == 0 ? free_places() : 0; }
  void take_run(std::span<Entry> run) override;
  void publish() override;
  [[nodiscard]] std::size_t load() const override { return size_ + unacknowledged; }
  [[nodiscard]] bool live() const override { return routed || fit_consumers > 0; }
  [[nodiscard]] BlockedBy blame() const override;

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
  /// The first entry whatever the batches, or null.
  Entry* front();

  /// At the start, for each live record of its log.
  void recover(const storage::RecordHeader& header);
  /// Leaves a gap after all serials that an earlier run may have used without storing them.
  void skip_serials();
  /// Frees the pools that waiting messages need not keep.
  void tick();
  /// Lets go of all that it has in memory, and leaves its log as it is.
  void close();
  /// Removes its log and its value.
  void erase();
  void save(Checkpoint& checkpoint) override;
  void on_committed() override;

  const std::string key;
  const std::string title;
  QueueConfig config;
  MessageCounts counts;
  std::weak_ptr<Source> reader;
  std::function<void()> on_room;
  /// For a reader that is no Source.
  std::function<void()> on_ready;
  std::vector<EntryHolder*> holders;
  bool routed = false;
  /// A dynamic group holds back the end of its stream until this queue is empty, so a batch may never fill.
  bool end_follows = false;
  int fit_consumers = 0;
  std::size_t unacknowledged = 0;

 private:
  struct Chunk;

  /// With so many transactions that have no result, a queue is full whatever its depth.
  static constexpr std::size_t max_no_results = 65'536;

  // A message that is larger than the whole queue passes alone.
  [[nodiscard]] bool fits(std::size_t bytes) const {
    return size_ < config.depth && no_results_ < max_no_results &&
           (config.max_bytes == 0 || size_ == 0 || bytes_ + bytes <= config.max_bytes);
  }
  [[nodiscard]] bool holds_back() const { return gathering_ && config.batch_count > 0 && size_ > 0; }
  /// The first entry is in memory.
  [[nodiscard]] bool has_front() const {
    return !entries_.empty() && (on_disk_.empty() || entries_.front().serial < on_disk_.min());
  }
  std::deque<Entry>::iterator place_of(std::uint64_t serial);
  Entry pop_front();
  void take_end(Entry end);
  bool overwrite_excess();
  bool open_batch();

  void unload(Entry& entry);
  void unload_below(std::uint64_t serial);
  void read_ahead();
  void load(Chunk& chunk);
  void copy_from_closed_pools();

  GatewayContext& context_;
  std::deque<Entry> entries_;
  std::size_t size_ = 0;
  std::size_t bytes_ = 0;
  std::size_t ends_ = 0;
  std::size_t no_results_ = 0;
  std::uint64_t identity_;
  std::uint64_t next_serial_;
  /// Entries below this have been handed out before.
  std::uint64_t popped_below_ = 0;
  std::uint64_t last_transaction_ = 0;
  bool numbers_messages_ = false;
  /// Runs of transactions that were overwritten, as their first and how many more. They leave ahead of the
  /// rest.
  std::deque<std::pair<std::uint64_t, std::uint32_t>> overwritten_;
  Entry no_result_;

  /// A message has not fitted since the last one left.
  bool pressed_ = false;
  std::size_t left_in_batch_ = 0;
  Clock::time_point batch_due_ = Clock::time_point::max();
  bool gathering_ = false;

  /// Waiting entries that are only in the log.
  storage::SerialSet on_disk_;
  storage::SerialSet parked_;
  /// Ends that a checkpoint has, and that have left by a route since.
  storage::SerialSet moved_ends_;
  storage::SerialSet saved_moved_ends_;
  std::size_t size_on_disk_ = 0;
  /// The delivery count, by serial, of each entry in `on_disk_` that has been delivered.
  std::map<std::uint64_t, std::uint8_t> deliveries_;
  std::uint64_t logged_below_ = 0;
  std::uint64_t logged_at_last_tick_ = 0;
  bool has_log_ = false;
  bool erased_ = false;
  // What `logged_below_` and `has_log_` become when the checkpoint is written.
  std::uint64_t saved_below_ = 0;
  bool saved_log_ = false;

  /// The pools that it reads the log into. One that has emptied is used again.
  std::vector<std::shared_ptr<Pool>> chunks_;
  /// The first serial of the last chunk. The next is read when the reader gets there.
  std::uint64_t read_next_at_ = 0;
  bool reading_ = false;
  /// For a queue that stores nothing: where messages of closed producers are copied to.
  std::shared_ptr<Pool> copies_;
  std::size_t copied_bytes_ = 0;
};

}  // namespace troupe::gateway
