// Process-wide objects that survive both `exit` and `fork`.
#pragma once

#include <pthread.h>

namespace troupe::detail {

/// Holds one T for the process. It is never destroyed, because Troupe's threads may still use it during exit.
/// A forked child gets a new one, because the parent's may be locked by a thread that the child does not
/// have.
template <class T>
class PerProcess {
 public:
  static T& get() { return current->value; }

 private:
  struct Instance {
    /// In a forked child, points to the parent's abandoned instance, so that a leak checker does not report
    /// it.
    const Instance* parent_process = nullptr;
    T value{};
  };

  static Instance* make_first() {
    pthread_atfork(nullptr, nullptr, [] { current = new Instance{.parent_process = current}; });
    return new Instance;
  }

  static inline Instance* current = make_first();
};

}  // namespace troupe::detail
