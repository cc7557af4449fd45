#include "api/origin.hpp"

#include <pthread.h>

#include <troupe/error.hpp>

namespace troupe::detail {

std::atomic<unsigned> Origin::generation = 0;
const int Origin::counting_forks = pthread_atfork(nullptr, nullptr, [] { ++generation; });

void Origin::refuse() {
  throw Error(ErrorCode::closed, "a forked child cannot use its parent's communicators or futures");
}

}  // namespace troupe::detail
