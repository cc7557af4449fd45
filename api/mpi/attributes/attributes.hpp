// The values that a program stores on a communicator or a datatype, under keys of its own.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>

namespace troupe::mpi {

class Keyval;

/// `owner` is the handle of the object that has these attributes, which the program's callbacks are given. If
/// a callback fails, the function throws, and the attribute that was to be deleted stays. Any thread may call
/// the functions, and so may a callback.
class Attributes {
 public:
  [[nodiscard]] std::optional<void*> get(const Keyval& key) const;
  /// Deletes the key's earlier value first.
  void set(int owner, const Keyval& key, void* value);
  /// Does nothing if the key has no value.
  void erase(int owner, const Keyval& key);

  /// Runs the copy callbacks, for the duplicate of an object. If one fails, the copies that were made before
  /// it stay, for the caller to `clear`.
  void copy_from(const Attributes& original, int original_owner);
  /// Runs the delete callbacks, the newest attribute's first.
  void clear(int owner);

 private:
  struct Entry {
    std::shared_ptr<const Keyval> key;
    void* value = nullptr;
    /// Set while the delete callback runs, so that no other call runs it again or removes the entry.
    bool is_being_deleted = false;
  };

  /// Deletes the newest attribute that has the key, or any key if it is null. Returns whether there was one.
  bool delete_newest(int owner, const Keyval* key);

  mutable std::mutex mutex_;
  /// The newest is first. An entry of a list stays in place while the mutex is unlocked for its callback.
  std::list<Entry> entries_;
};

}  // namespace troupe::mpi
