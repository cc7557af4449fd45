// Submits the calls of HCCL, Huawei's NCCL-like C API, to their streams, which are queues of work that run in
// the background. Between HcclGroupStart and HcclGroupEnd, a thread's calls are collected in a "group"
// instead, and are submitted together at the end.
#pragma once

#include "comm.hpp"

namespace troupe::hccl {

/// One collective, send or receive whose arguments have been checked, and that has not started yet.
struct Operation {
  /// The C function's name, for error messages.
  const char* call;
  std::shared_ptr<Comm> comm;
  /// The stream to run on. If null, the operation runs on the calling thread.
  std::shared_ptr<Stream> stream;
  /// Starts the operation, and returns a function that waits for it to finish.
  std::function<WorkItem()> start;
  /// True for sends and receives. In a group, consecutive ones all start before any is waited for. Otherwise
  /// two ranks that both send before they receive would deadlock.
  bool is_transfer = false;
};

/// Submits the operation to its stream, or adds it to this thread's open group.
void issue(Operation operation);

/// Runs a call that blocks until other ranks make it too, such as the creation of a communicator. In a group,
/// such calls are put off until the group ends, and then run concurrently, because one thread may be making
/// the calls of several ranks.
void run_blocking(WorkItem item);

/// True if this thread has an open group.
bool in_group();

/// True if this thread's open group holds an operation for `stream`.
bool group_holds_work_for(const std::shared_ptr<Stream>& stream);

}  // namespace troupe::hccl
