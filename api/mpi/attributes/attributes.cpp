#include "attributes/attributes.hpp"

#include <algorithm>
#include <vector>

#include "attributes/keyval.hpp"

namespace troupe::mpi {

std::optional<void*> Attributes::get(const Keyval& key) const {
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.key.get() == &key) return entry.value;
  }
  return std::nullopt;
}

void Attributes::set(int owner, const Keyval& key, void* value) {
  // The old value's callback may free the key's handle.
  const auto retained = retain(key);
  const auto has_key = [&](const Entry& entry) { return entry.key == retained && !entry.is_being_deleted; };
  // Another thread may set the key while the old value's callback runs, and then that value must go too.
  std::unique_lock lock(mutex_);
  while (std::ranges::any_of(entries_, has_key)) {
    lock.unlock();
    erase(owner, key);
    lock.lock();
  }
  entries_.push_front({retained, value});
}

void Attributes::erase(int owner, const Keyval& key) { delete_newest(owner, &key); }

void Attributes::copy_from(const Attributes& original, int original_owner) {
  std::unique_lock lock(original.mutex_);
  const std::vector<Entry> oldest_first(original.entries_.rbegin(), original.entries_.rend());
  lock.unlock();
  for (const Entry& entry : oldest_first) {
    const Keyval& key = *entry.key;
    // An earlier callback may have deleted or replaced this attribute.
    const std::optional<void*> value = original.get(key);
    if (key.copy_function == nullptr || entry.is_being_deleted || !value) continue;
    void* copy = nullptr;
    int is_copied = 0;
    check_callback(key.copy_function(original_owner, key.handle, key.extra_state, *value,
                                     static_cast<void*>(&copy), &is_copied),
                   "attribute copy");
    if (is_copied == 0) continue;
    const std::scoped_lock own_lock(mutex_);
    entries_.push_front({entry.key, copy});
  }
}

void Attributes::clear(int owner) {
  while (delete_newest(owner, nullptr)) {
  }
}

bool Attributes::delete_newest(int owner, const Keyval* key) {
  std::unique_lock lock(mutex_);
  const auto entry = std::ranges::find_if(entries_, [&](const Entry& candidate) {
    return !candidate.is_being_deleted && (key == nullptr || candidate.key.get() == key);
  });
  if (entry == entries_.end()) return false;
  if (MPI_Delete_function* const callback = entry->key->delete_function) {
    entry->is_being_deleted = true;
    lock.unlock();
    const int code = callback(owner, entry->key->handle, entry->value, entry->key->extra_state);
    lock.lock();
    entry->is_being_deleted = false;
    check_callback(code, "attribute delete");
  }
  entries_.erase(entry);
  return true;
}

}  // namespace troupe::mpi
