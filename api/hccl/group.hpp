// Hands calls to their streams, or holds them back between HcclGroupStart and HcclGroupEnd.
#pragma once

#include "comm.hpp"

namespace troupe::hccl {

struct Operation {
  const char* call;
  std::shared_ptr<Comm> comm;
  /// Null blocks the caller.
  std::shared_ptr<Stream> stream;
  /// Gives what waits for the operation.
  std::function<Job()> start;
  /// Sends and receives that follow one another in a group start together.
  bool is_transfer = false;
};

void issue(Operation operation);

/// Runs a call that waits for other ranks. Those of a group run side by side, since this thread may be
/// making those ranks' calls too.
void run_blocking(Job job);

bool in_group();

/// Whether this thread's group holds back an operation that is meant for the stream.
bool group_holds_work_for(const std::shared_ptr<Stream>& stream);

}  // namespace troupe::hccl
