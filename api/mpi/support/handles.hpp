// Maps the program's handles, which are ints, to the library's objects. As in MPICH, a handle's top two bits
// are 01 if it is predefined and 10 if not, and the next four give the kind of object.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "support/slot_table.hpp"

namespace troupe::mpi {

/// Each type of object describes itself with one of these, as its static member `kind`.
struct HandleKind {
  int null_handle;
  int error_class;
  const char* name;
};

/// The base of everything that has a handle, except requests. An object and its handle stay valid for as long
/// as the program has not freed the handle, or the library holds a pointer from `retain`.
class Object : public std::enable_shared_from_this<Object> {
 public:
  int handle = 0;
  bool is_predefined = false;
};

/// The table of one type's handles. Any thread may call its functions.
template <class T>
class Handles {
 public:
  /// Returns null if the handle is not valid.
  static T* find(int handle) {
    const auto bits = static_cast<std::uint32_t>(handle);
    T* object = nullptr;
    if (bits < allocated_bit) {
      object = predefined[bits & 0xff];
    } else if (const Slot* const slot = slots.find(bits & index_mask)) {
      object = slot->object;
    }
    return object != nullptr && object->handle == handle ? object : nullptr;
  }

  static T& get(int handle) {
    T* const object = find(handle);
    if (object == nullptr) throw_invalid(handle);
    return *object;
  }

  /// Gives the object a handle, which the program must free.
  static int add(std::unique_ptr<T> object) {
    std::unique_lock lock(mutex);
    const std::uint32_t index = slots.allocate();
    lock.unlock();
    object->handle = static_cast<int>(allocated_bit | T::kind.null_handle | index);
    slots.find(index)->object = object.get();
    const std::shared_ptr<T> owner(object.release(), destroy);
    return share(*owner);
  }

  /// Adds an object that lives for ever. MPICH's predefined pairs, such as MPI_FLOAT_INT, have the first
  /// handles that it allocates, so they must be added in order, and before any other datatype.
  static T& add_predefined(int handle, std::unique_ptr<T> object) {
    object->handle = handle;
    object->is_predefined = true;
    T*& place = handle >= 0 ? predefined[handle & 0xff] : slots.find(slots.allocate())->object;
    return *(place = object.release());
  }

  /// Returns the object's handle, which the program must then free one more time.
  static int share(const T& object) {
    if (object.is_predefined) return object.handle;
    const std::scoped_lock lock(mutex);
    Slot& slot = *slots.find(object.handle & index_mask);
    if (slot.references++ == 0) slot.owner = object.shared_from_this();
    return object.handle;
  }

  /// Undoes one `add` or `share`, and sets the program's handle to null. For a predefined object it only does
  /// the latter, so callers that must refuse those check first.
  static void free(int* handle) {
    // The object may be destroyed with this pointer, which must happen after the mutex is unlocked.
    std::shared_ptr<const Object> last;
    if (!get(*handle).is_predefined) {
      const std::scoped_lock lock(mutex);
      Slot& slot = *slots.find(*handle & index_mask);
      if (slot.references == 0) throw_invalid(*handle);
      if (--slot.references == 0) last = std::move(slot.owner);
    }
    *handle = T::kind.null_handle;
  }

  /// How many times the program has yet to free a handle that is not predefined.
  static int references(const T& object) {
    const std::scoped_lock lock(mutex);
    return slots.find(object.handle & index_mask)->references;
  }

  /// Visits every object that is not predefined. No other thread may be using the table.
  template <class Visit>
  static void for_each(Visit visit) {
    for (std::uint32_t index = 0; index < slots.size(); ++index) {
      T* const object = slots.find(index)->object;
      if (object != nullptr && !object->is_predefined) visit(*object);
    }
  }

 private:
  struct Slot {
    T* object = nullptr;
    /// Set while `references` is not 0.
    std::shared_ptr<const Object> owner;
    int references = 0;
  };

  static constexpr std::uint32_t allocated_bit = 1U << 31;
  static constexpr std::uint32_t index_mask = SlotTable<Slot>::index_mask;

  [[noreturn, gnu::cold, gnu::noinline]] static void throw_invalid(int handle) {
    if (handle == T::kind.null_handle) fail(T::kind.error_class, "the {} is the null handle", T::kind.name);
    fail(T::kind.error_class, "{:#x} is not a valid {}; it may have been freed",
         static_cast<std::uint32_t>(handle), T::kind.name);
  }

  static void destroy(T* object) {
    const std::unique_ptr<T> owned(object);
    const std::uint32_t index = object->handle & index_mask;
    const std::scoped_lock lock(mutex);
    slots.find(index)->object = nullptr;
    slots.release(index);
  }

  static inline constinit std::array<T*, 256> predefined{};
  static inline constinit SlotTable<Slot> slots{};
  static inline constinit std::mutex mutex{};
};

/// Keeps an object alive after the program has freed its handle. For a predefined object, the pointer owns
/// nothing, and so costs no atomic instruction.
template <class T>
std::shared_ptr<T> retain(T& object) {
  if (object.is_predefined) return {std::shared_ptr<void>(), &object};
  return {object.shared_from_this(), &object};
}

/// The same for an argument that this rank may have to ignore, and that may therefore be anything.
template <class T>
std::shared_ptr<const void> retain_if_valid(int handle) {
  T* const object = Handles<T>::find(handle);
  return object != nullptr ? retain(*object) : nullptr;
}

}  // namespace troupe::mpi
