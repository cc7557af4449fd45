// Tells a forked child's copy of an object from the real one. The child has none of Troupe's threads, and
// must not speak on its parent's connections or in its shared memory.
#pragma once

#include <atomic>

namespace troupe::detail {

class Origin {
 public:
  [[nodiscard]] bool inherited() const { return generation_ != generation.load(std::memory_order_relaxed); }

  void require_own() const {
    if (inherited()) [[unlikely]]
      refuse();
  }

 private:
  [[noreturn, gnu::noinline]] static void refuse();

  /// Grows in each child, before that has a second thread; so relaxed.
  static std::atomic<unsigned> generation;
  static const int counting_forks;

  unsigned generation_ = generation.load(std::memory_order_relaxed);
};

}  // namespace troupe::detail
