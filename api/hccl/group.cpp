#include "group.hpp"

#include <algorithm>

namespace troupe::hccl {
namespace {

// Operations that start together.
using Step = std::vector<Operation>;

struct Group {
  int depth = 0;
  std::vector<Operation> operations;
  std::vector<WorkItem> blocking;
};

thread_local Group group;

void run(const Step& step) {
  std::exception_ptr first;
  std::vector<WorkItem> waits(step.size());
  for (std::size_t i = 0; i < step.size(); ++i)
    keep_first_error(first, [&] { waits[i] = step[i].comm->run_or_fail(step[i].call, step[i].start); });
  for (std::size_t i = 0; i < step.size(); ++i) {
    if (waits[i]) keep_first_error(first, [&] { step[i].comm->run_or_fail(step[i].call, waits[i]); });
  }
  if (first) std::rethrow_exception(first);
}

void submit(const std::shared_ptr<Stream>& stream, Step operations) {
  const auto step = std::make_shared<const Step>(std::move(operations));
  const auto if_skipped = [step] {
    for (const Operation& operation : *step) operation.comm->fail_skipped(operation.call);
  };
  run_on(stream, [step] { run(*step); }, if_skipped);
}

// Submits a group's calls. Calls that would block the caller run on temporary streams, so that they can wait
// for each other: one stream for each communicator's operations, and one for each other blocking call.
void run_group(Group ended) {
  std::vector<std::shared_ptr<Stream>> awaited;
  const auto new_stream = [&] { return awaited.emplace_back(std::make_shared<Stream>()); };
  std::map<Comm*, std::shared_ptr<Stream>> temporary_streams;
  std::map<std::shared_ptr<Stream>, std::vector<Step>> steps_by_stream;
  for (Operation& operation : ended.operations) {
    std::shared_ptr<Stream> stream = std::move(operation.stream);
    if (!stream) {
      std::shared_ptr<Stream>& temporary = temporary_streams[operation.comm.get()];
      if (!temporary) temporary = new_stream();
      stream = temporary;
    }
    std::vector<Step>& steps = steps_by_stream[stream];
    if (steps.empty() || !operation.is_transfer || !steps.back().back().is_transfer) steps.emplace_back();
    steps.back().push_back(std::move(operation));
  }
  for (auto& [stream, steps] : steps_by_stream) {
    for (Step& step : steps) submit(stream, std::move(step));
  }
  for (WorkItem& item : ended.blocking) new_stream()->push(std::exchange(item, nullptr));

  std::exception_ptr first;
  for (const auto& stream : awaited) keep_first_error(first, [&] { stream->synchronize(); });
  if (first) std::rethrow_exception(first);
}

}  // namespace

bool in_group() { return group.depth > 0; }

bool group_holds_work_for(const std::shared_ptr<Stream>& stream) {
  return std::ranges::count(group.operations, stream, &Operation::stream) > 0;
}

void issue(Operation operation) {
  if (in_group()) return group.operations.push_back(std::move(operation));
  const std::shared_ptr<Stream> stream = std::move(operation.stream);
  submit(stream, {std::move(operation)});
}

void run_blocking(WorkItem item) { in_group() ? group.blocking.push_back(std::move(item)) : item(); }

}  // namespace troupe::hccl

using namespace troupe::hccl;

HcclResult HcclGroupStart() {
  return guarded(__func__, [] { ++group.depth; });
}

HcclResult HcclGroupEnd() {
  return guarded(__func__, [] {
    if (!in_group()) throw_invalid("this thread has started no group");
    if (--group.depth == 0) run_group(std::exchange(group, {}));
  });
}

HcclResult HcclGroupStatusGet(bool* enabled) {
  return guarded(__func__, [&] { *required(enabled, "isGroupEnabled") = in_group(); });
}
