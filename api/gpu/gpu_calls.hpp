// Starts calls whose buffers are in GPU memory. The calling thread does all that needs the CUDA driver: it
// checks the buffers, takes pinned memory, and gives the call its place on the stream
// (platform/cuda/stream_job.hpp). The rank actor does the rest (actors/rank/gpu/).
#pragma once

#include <span>

#include "api/calls/operation.hpp"

namespace troupe::detail {

/// Like `Member::start`.
[[gnu::noinline]] TaskPtr start_on_gpu(Member& member, std::shared_ptr<Operation> operation);

/// Like `Member::start_together`. The calls on GPU memory share one place on the stream, so none waits for
/// another.
[[gnu::noinline]] void start_messages_on_gpu(Member& member, std::span<const TaskPtr> operations);

}  // namespace troupe::detail
