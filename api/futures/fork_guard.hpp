// Detects that an object is a forked child's copy of its parent's object. The child has none of Troupe's
// threads, and must not use the parent's connections or shared memory.
#pragma once

#include <atomic>

namespace troupe::detail {

/// A field of each communicator, pending call and message-broker client. It remembers which process created
/// the object. It counts forks instead of calling getpid, so that the check on every call costs only a load.
class ForkGuard {
 public:
  /// True if the object was created before the fork that made this process.
  [[nodiscard]] bool inherited() const { return generation_ != generation.load(std::memory_order_relaxed); }

  /// Throws an `Error` with the code `closed` in a forked child.
  void throw_if_inherited() const {
    if (inherited()) [[unlikely]]
      throw_inherited();
  }

 private:
  [[noreturn, gnu::noinline]] static void throw_inherited();

  /// The number of forks between the first process and this one. It changes only in a new child, which has
  /// one thread, so relaxed loads are enough.
  static std::atomic<unsigned> generation;
  /// Exists for its initialiser, which registers the fork handler that increments `generation`.
  static const int atfork_registration;

  unsigned generation_ = generation.load(std::memory_order_relaxed);
};

}  // namespace troupe::detail
