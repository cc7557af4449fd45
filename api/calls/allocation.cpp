// `Communicator::allocate`. Each rank allocates its own memory, and then the ranks all-gather their results,
// so that the call succeeds or fails on all of them alike.
#include "api/calls/allocation.hpp"

#include <fmt/core.h>

#include "api/calls/call_builder.hpp"

namespace troupe {
namespace {

// What one rank asked for, and whether it failed to get the memory.
struct AllocationReport {
  std::uint64_t count;
  std::uint64_t type;
  std::uint64_t label;
  std::uint64_t failed;
};

struct AllocationAttempt {
  std::shared_ptr<detail::Allocation> allocation;
  std::string failure;
  std::vector<AllocationReport> reports;
};

// Throws if the ranks disagree, or if any failed. Every rank has the same reports, and so decides the same.
void check_reports(const AllocationAttempt& attempt, int own_rank) {
  const std::vector<AllocationReport>& reports = attempt.reports;
  const auto describe_request = [](const AllocationReport& report) {
    return fmt::format("{} of {}", report.count,
                       describe(static_cast<DataType>(report.type), static_cast<TypeLabel>(report.label)));
  };
  for (int rank = 1; rank < std::ssize(reports); ++rank) {
    const AllocationReport& other = reports[rank];
    if (other.count == reports[0].count && other.type == reports[0].type && other.label == reports[0].label)
      continue;
    throw Error(ErrorCode::mismatch,
                fmt::format("ranks disagree on allocate: rank 0 asks for {}, rank {} for {}",
                            describe_request(reports[0]), rank, describe_request(other)),
                {0, rank});
  }
  std::vector<int> failed;
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    if (reports[rank].failed != 0) failed.push_back(rank);
  }
  if (failed.empty()) return;
  throw Error(ErrorCode::system,
              attempt.allocation ? fmt::format("allocate: rank {} has no room for {}; its own error says why",
                                               failed[0], describe_request(reports[0]))
                                 : fmt::format("allocate: rank {} {}", own_rank, attempt.failure),
              failed);
}

}  // namespace

detail::TaskPtr Communicator::start_allocation(std::size_t count, DataType type, const CallOptions& options,
                                               detail::Value (*wrap)(std::shared_ptr<detail::Allocation>,
                                                                     View)) {
  detail::CallBuilder call(member(), CallKind::allocate, options);
  if (count >= View::most_elements)
    call.throw_invalid("count is {}, which is more than any memory holds", count);
  if (detail::TaskPtr failed = member_->fail_if_unread_error(CallKind::allocate)) return failed;

  const TypeLabel label = label_of(options.type_name);
  const auto attempt = std::make_shared<AllocationAttempt>();
  try {
    attempt->allocation =
        std::make_shared<detail::Allocation>(member_, member_->next_window_id(), count, type, label);
  } catch (const Error& error) {
    attempt->failure = error.what();
  }
  attempt->reports.assign(size(), {count, static_cast<std::uint64_t>(type), static_cast<std::uint64_t>(label),
                                   attempt->allocation ? 0U : 1U});
  call.gather_records(attempt->reports, DataType::uint64);
  return detail::combine({call.launch()},
                         [attempt, own_rank = rank(), wrap](std::vector<detail::TaskPtr>& /*gathered*/) {
                           check_reports(*attempt, own_rank);
                           return wrap(attempt->allocation, attempt->allocation->view());
                         });
}

}  // namespace troupe
