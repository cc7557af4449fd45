#include "transport/clients/descriptor_reserve.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "platform/os/system.hpp"

namespace troupe::gateway {
namespace {

// The kernel hands out the lowest free number, so a search from the top usually ends after one batch. `poll`
// marks each unused number as invalid, and unlike trial opens it takes no descriptors away from other
// threads.
bool has_free_descriptors(int wanted, int limit) {
  constexpr int batch_size = 512;
  std::vector<pollfd> batch;
  for (int top = limit; wanted > 0 && top > 0; top -= batch_size) {
    batch.clear();
    for (int number = std::max(top - batch_size, 0); number < top; ++number) batch.push_back({number, 0, 0});
    if (::poll(batch.data(), batch.size(), 0) < 0) continue;
    wanted -= static_cast<int>(std::ranges::count(batch, POLLNVAL, &pollfd::revents));
  }
  return wanted <= 0;
}

}  // namespace

void check_descriptor_reserve(Request::Kind kind) {
  const bool produces = kind == Request::Kind::produce;
  if (!produces && kind != Request::Kind::consume) return;
  rlimit limits{};
  checked(getrlimit(RLIMIT_NOFILE, &limits), "read the limit on open files");
  const int limit = static_cast<int>(std::min<rlim_t>(limits.rlim_cur, std::numeric_limits<int>::max()));
  // Unverified connections may hold an eighth of the limit, up to 1,024, so producers must leave twice that
  // free.
  const int reserve = produces ? std::min(limit / 4, 2048) : std::min(limit / 32, 256);
  if (has_free_descriptors(reserve, limit)) return;
  throw Error(
      ErrorCode::limit,
      fmt::format("the gateway takes no more {}: it keeps the last {} of its {} descriptors for {}its "
                  "log and its operator. Close some clients, or raise its limit on open files "
                  "(ulimit -n, or LimitNOFILE in systemd)",
                  produces ? "producers" : "consumers", reserve, limit, produces ? "consumers, " : ""));
}

}  // namespace troupe::gateway
