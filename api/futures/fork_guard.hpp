// Tells a forked child's copy of an object from the real one. The child has none of Troupe's threads, and
// must not speak on its parent's connections or in its shared memory.
#pragma once

#include <atomic>

namespace troupe::detail {

class ForkGuard {
 public:
  [[nodiscard]] bool inherited() const { return generation_ != generation.load(std::memory_order_relaxed); }

  void throw_if_inherited() const {
    if (inherited()) [[unlikely]]
      throw_inherited();
  }

 private:
  [[noreturn, gnu::noinline]] static void throw_inherited();

  /// Grows in each child, before that has a second thread; so relaxed.
  static std::atomic<unsigned> generation;
  static const int atfork_registration;

  unsigned generation_ = generation.load(std::memory_order_relaxed);
};

}  // namespace troupe::detail
