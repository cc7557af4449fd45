// Helpers for every C function in Troupe's implementation of HCCL (Huawei's NCCL-like API) and of ACL (the
// device runtime that HCCL programs use). The code inside those functions throws exceptions, which the
// wrappers here turn into result codes. The API's opaque handles are numbers in a table, so that a bad handle
// is an error and not a crash.
#pragma once

#pragma GCC visibility push(default)
#include <acl/acl_prof.h>
#include <hccl/hccl.h>
#include <hccl/hccl_res.h>
#include <hccl/hccl_sym_win.h>
#include <hcomm/hcomm_primitives.h>
#pragma GCC visibility pop

#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace troupe::hccl {

/// The exception that this library throws internally. `code` is what the C call will return.
struct HcclError : std::runtime_error {
  HcclError(HcclResult result, const std::string& cause) : std::runtime_error(cause), code(result) {}

  HcclResult code;
};

/// Joins strings and integers into one message.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string whole;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part> || std::is_enum_v<Part>) {
      whole += std::to_string(part);
    } else {
      whole += part;
    }
  };
  (append(parts), ...);
  return whole;
}

/// Throws HCCL_E_PARA, with the concatenation of `parts` as its message.
template <class... Parts>
[[noreturn]] void throw_invalid(const Parts&... parts) {
  throw HcclError(HCCL_E_PARA, concat(parts...));
}

/// Returns `pointer`, or throws HCCL_E_PTR if it is null. `name` is the argument's name in the message.
template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) throw HcclError(HCCL_E_PTR, concat(name, " is null"));
  return pointer;
}

/// Throws HCCL_E_PARA unless `value` is from `min` to `max`, inclusive.
void check_range(const char* name, std::uint64_t value, std::uint64_t min, std::uint64_t max);

/// Converts the exception that is being handled, so call it only inside a catch block. Troupe's messages
/// advise raising "timeout=", an argument that this API lacks, so that name is replaced with
/// `timeout_variable`.
HcclError current_error(const char* timeout_variable = "HCCL_CONNECT_TIMEOUT");

/// Call it in a catch block. Stores the exception's message, for the program to fetch with
/// aclGetRecentErrMsg, and returns the exception's code. `call` is the name of the C function that failed.
HcclResult record_current_error(const char* call) noexcept;

/// Runs the body of the C function named `call`, and turns any exception into a result code.
template <class Body>
HcclResult guarded(const char* call, const Body& body) noexcept {
  try {
    body();
    return HCCL_SUCCESS;
  } catch (...) {
    return record_current_error(call);
  }
}

aclError acl_error_of(HcclResult result);

/// Like `guarded`, for the functions that return ACL's codes.
template <class Body>
aclError acl_call(const char* call, const Body& body) noexcept {
  return acl_error_of(guarded(call, body));
}

/// Returns HCCL_E_NOT_SUPPORT, and stores a message for aclGetRecentErrMsg that names `call` and `feature`.
HcclResult unsupported(const char* call, const char* feature = "this call");

/// Runs `body`. If it throws, stores the exception in `first`, unless that already holds one.
template <class Body>
void keep_first_error(std::exception_ptr& first, const Body& body) noexcept {
  try {
    body();
  } catch (...) {
    if (!first) first = std::current_exception();
  }
}

/// Returns the process's one `T`. It is never destroyed, because streams may still run during exit.
template <class T>
T& leaked_singleton() {
  static T& instance = *new T;
  return instance;
}

/// Returns a number that is not 0, and was never returned before. So a stale handle, or a handle of the wrong
/// kind, is never found in a table.
std::uint64_t new_handle();

inline std::uint64_t as_number(const void* handle) { return reinterpret_cast<std::uintptr_t>(handle); }

// NOLINTNEXTLINE(performance-no-int-to-ptr): it is never dereferenced
inline void* as_pointer(std::uint64_t handle) { return reinterpret_cast<void*>(handle); }

/// Maps handles to the live objects of one kind. Any thread may use it. `find` and `take` throw for a handle
/// that is not in the table, and use `name` for the argument in the message.
template <class T>
class HandleTable {
 public:
  using Table = std::map<std::uint64_t, std::shared_ptr<T>>;

  std::uint64_t add(std::shared_ptr<T> object, std::uint64_t handle = new_handle()) {
    const std::scoped_lock lock(mutex_);
    return table_.emplace(handle, std::move(object)).first->first;
  }

  std::shared_ptr<T> find(std::uint64_t handle, const char* name) {
    const std::scoped_lock lock(mutex_);
    return locate(handle, name)->second;
  }

  /// Removes the object from the table, and returns it.
  std::shared_ptr<T> take(std::uint64_t handle, const char* name) {
    const std::scoped_lock lock(mutex_);
    return std::move(table_.extract(locate(handle, name)).mapped());
  }

  /// Returns a copy of the entries whose object satisfies `predicate`.
  template <class Predicate>
  Table select(const Predicate& predicate) {
    const std::scoped_lock lock(mutex_);
    Table chosen;
    for (const auto& entry : table_) {
      if (predicate(*entry.second)) chosen.insert(entry);
    }
    return chosen;
  }

  template <class Predicate>
  void erase_if(const Predicate& predicate) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(table_, [&](const auto& entry) { return predicate(*entry.second); });
  }

 private:
  auto locate(std::uint64_t handle, const char* name) {
    if (handle == 0) throw HcclError(HCCL_E_PTR, concat(name, " is null"));
    const auto found = table_.find(handle);
    if (found == table_.end()) throw_invalid(name, " is no handle of this kind, or has been destroyed");
    return found;
  }

  std::mutex mutex_;
  Table table_;
};

/// Returns the process's table for objects of type `T`.
template <class T>
HandleTable<T>& handles() {
  return leaked_singleton<HandleTable<T>>();
}

}  // namespace troupe::hccl
