// What every C entry point needs: errors as codes, and handles that can be checked.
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

struct Failure : std::runtime_error {
  Failure(HcclResult result, const std::string& cause) : std::runtime_error(cause), code(result) {}

  HcclResult code;
};

/// Joins strings and integers.
template <class... Parts>
std::string text(const Parts&... parts) {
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

template <class... Parts>
[[noreturn]] void refuse(const Parts&... why) {
  throw Failure(HCCL_E_PARA, text(why...));
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) throw Failure(HCCL_E_PTR, text(name, " is null"));
  return pointer;
}

void check_range(const char* name, std::uint64_t value, std::uint64_t least, std::uint64_t most);

/// The exception that is being handled. Advice to raise Troupe's timeout names `timeout_variable` instead.
Failure current_failure(const char* timeout_variable = "HCCL_CONNECT_TIMEOUT");

/// Keeps the exception that is being handled for aclGetRecentErrMsg, and gives its code.
HcclResult report(const char* call) noexcept;

template <class Body>
HcclResult guarded(const char* call, const Body& body) noexcept {
  try {
    body();
    return HCCL_SUCCESS;
  } catch (...) {
    return report(call);
  }
}

aclError acl_error_of(HcclResult result);

/// As `guarded`, for the calls that return ACL's codes.
template <class Body>
aclError acl_call(const char* call, const Body& body) noexcept {
  return acl_error_of(guarded(call, body));
}

/// Tells aclGetRecentErrMsg that `call` fails because `feature` is not supported.
HcclResult unsupported(const char* call, const char* feature = "this call");

/// Runs `body`, and keeps what it throws unless `first` already has an exception.
template <class Body>
void keep_first(std::exception_ptr& first, const Body& body) noexcept {
  try {
    body();
  } catch (...) {
    if (!first) first = std::current_exception();
  }
}

/// Never destroyed, since streams may still run while the process exits.
template <class T>
T& everlasting() {
  static T& instance = *new T;
  return instance;
}

/// Never 0 and never the same twice, so that a stale handle is refused, as is one of another kind.
std::uint64_t new_handle();

inline std::uint64_t as_number(const void* handle) { return reinterpret_cast<std::uintptr_t>(handle); }

// NOLINTNEXTLINE(performance-no-int-to-ptr): it is never dereferenced
inline void* as_pointer(std::uint64_t handle) { return reinterpret_cast<void*>(handle); }

/// The live objects of one kind.
template <class T>
class Handles {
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

  std::shared_ptr<T> take(std::uint64_t handle, const char* name) {
    const std::scoped_lock lock(mutex_);
    return std::move(table_.extract(locate(handle, name)).mapped());
  }

  template <class Test>
  Table select(const Test& test) {
    const std::scoped_lock lock(mutex_);
    Table chosen;
    for (const auto& entry : table_) {
      if (test(*entry.second)) chosen.insert(entry);
    }
    return chosen;
  }

  template <class Test>
  void erase_if(const Test& test) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(table_, [&](const auto& entry) { return test(*entry.second); });
  }

 private:
  auto locate(std::uint64_t handle, const char* name) {
    if (handle == 0) throw Failure(HCCL_E_PTR, text(name, " is null"));
    const auto found = table_.find(handle);
    if (found == table_.end()) refuse(name, " is no handle of this kind, or has been destroyed");
    return found;
  }

  std::mutex mutex_;
  Table table_;
};

template <class T>
Handles<T>& handles() {
  return everlasting<Handles<T>>();
}

}  // namespace troupe::hccl
