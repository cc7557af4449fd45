#include "api/futures/fork_guard.hpp"

#include <pthread.h>

#include <troupe/error.hpp>

namespace troupe::detail {

std::atomic<unsigned> ForkGuard::generation = 0;
const int ForkGuard::atfork_registration = pthread_atfork(nullptr, nullptr, [] { ++generation; });

void ForkGuard::throw_inherited() {
  throw Error(ErrorCode::closed, "a forked child cannot use its parent's communicators or futures");
}

}  // namespace troupe::detail
