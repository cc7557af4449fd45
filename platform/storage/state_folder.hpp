// A gateway's state on disk: a log of segment files for each queue, and a journal whose last whole record
// says which of their entries are live. docs/gateway-log.md has the format.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/storage/record.hpp"
#include "platform/storage/serial_set.hpp"

namespace troupe::storage {

class Disk;

/// Creates the folder if need be, and locks it. Throws, with the remedy, if it cannot be written or another
/// gateway has it.
std::shared_ptr<Disk> open_disk(const std::string& folder);

/// An entry to be written. Another process may change the bytes meanwhile, so they are read only once.
struct NewRecord {
  RecordHeader header;
  const char* source = nullptr;
  const std::byte* message_header = nullptr;
  const std::byte* payload = nullptr;
};

struct QueueUpdate {
  /// In order of serial, all above those that the queue's log has.
  std::vector<NewRecord> records;
  /// All the entries that the queue holds, the new ones included.
  SerialSet live;
};

/// A change that reaches the disk as a whole or not at all. What it does not mention stays as it was.
struct Commit {
  std::map<std::string, QueueUpdate> queues;
  /// Texts that the gateway keeps beside its queues. An empty text removes its key.
  std::map<std::string, std::string> values;
  /// It and all earlier commits must survive a power cut. A commit with records is synced anyway.
  bool sync = false;
};

/// Gets a record and its body, which are valid until it returns.
using OnRecord = std::function<void(const RecordHeader& header, const std::byte* body)>;

/// One thread at a time may call it. Every call may wait for the disk.
class StateFolder {
 public:
  struct Options {
    /// Logs damage and goes on without the damaged records, instead of throwing.
    bool skip_damage = false;
    std::size_t segment_bytes = std::size_t{32} << 20;
    /// A longer journal is replaced by a summary.
    std::size_t journal_bytes = std::size_t{4} << 20;
  };

  /// Recovers the last whole commit, and shows `on_values` its values. Then checks every segment, and shows
  /// `on_live` each live record, in order of serial within a queue. Throws at damage, naming the file and the
  /// offset. What it recovers is synced.
  static std::unique_ptr<StateFolder> open(
      std::shared_ptr<Disk> disk, const Options& options,
      const std::function<void(const std::string& queue, const RecordHeader& header)>& on_live,
      const std::function<void(const std::map<std::string, std::string>& values)>& on_values);

  virtual ~StateFolder() = default;

  /// If it throws, as on a full disk, nothing has changed, and any other commit may follow.
  virtual void commit(const Commit& commit) = 0;
  /// Shows `on_record` the first of the queue's records that are in `wanted`, in order. It stops once it has
  /// shown `max_records`, or their bodies have reached `max_bytes`. Throws at damage; with `skip_damage` it
  /// leaves those records out. Gives the serial below which all that was wanted is dealt with.
  virtual std::uint64_t read(const std::string& queue, const SerialSet& wanted, std::size_t max_records,
                             std::size_t max_bytes, const OnRecord& on_record) = 0;
  /// Syncs. If there is no live entry and no value, removes its files, and the folder if that is then empty.
  virtual void close() = 0;
};

}  // namespace troupe::storage
