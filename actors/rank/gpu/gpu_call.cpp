#include "actors/rank/gpu/gpu_call.hpp"

#include <fmt/core.h>

#include "messages/call.hpp"

namespace troupe {

void GpuCall::end() {
  job->cancel(previous_batch_);
  job->cancel(last_batch_);
  leave_job();
  job->wait_for(last_batch_, Clock::now());
  job->end();
}

Error stream_timeout_error(const Call& call, Seconds timeout, int rank) {
  return {
      ErrorCode::timeout,
      fmt::format("{} timed out after {} s: the CUDA stream of rank {} has not {}. A kernel may be slow or "
                  "have crashed, or the stream may be waiting for an earlier call",
                  name_of(call.signature.kind), timeout.count(), rank,
                  call.gpu->job->has_started() ? "done the call's work" : "reached the call"),
      {rank}};
}

}  // namespace troupe
