// A communicator's basic members: moves, `split`, `abort` and `close`.
#include <fmt/core.h>

#include "api/calls/call_builder.hpp"

namespace troupe {
namespace {

using detail::Member;

struct SplitRequest {
  int color;
  int key;
};

// Turns the error of a child's join into one that numbers ranks as the parent does, since the program never
// gets the child. `members` has the parent's number for each rank of the child.
Error split_error(Member& parent, const std::vector<int>& members, const Error& error) {
  // A rank whose all-gather failed never joins, and so seems to have left. The parent knows the real cause.
  const bool lacks_rank = error.code() == ErrorCode::peer_lost || error.code() == ErrorCode::peer_silent;
  if (const std::optional<Error> cause = lacks_rank ? parent.failure() : std::nullopt) {
    parent.note_failure_reported();
    return *cause;
  }
  std::vector<int> culprits;
  for (const int rank : error.culprits()) {
    if (rank >= 0 && rank < std::ssize(members)) culprits.push_back(members[rank]);
  }
  if (culprits == error.culprits()) return error;
  std::ranges::sort(culprits);
  return {error.code(),
          fmt::format("split failed because of {}. In the new communicator, {}", list_ranks(culprits),
                      error.what()),
          culprits};
}

// Joins the communicator of the ranks that asked for this rank's color. `requests` has every rank's request.
Communicator join_child(Member& parent, std::uint64_t id, const std::vector<SplitRequest>& requests,
                        Seconds timeout) {
  const int color = requests[parent.rank()].color;
  if (color == no_color) return {};
  std::vector<int> members;
  for (int rank = 0; rank < std::ssize(requests); ++rank) {
    if (requests[rank].color == color) members.push_back(rank);
  }
  std::ranges::stable_sort(members, {}, [&](int rank) { return requests[rank].key; });
  const auto rank = static_cast<int>(std::ranges::find(members, parent.rank()) - members.begin());
  std::vector<int> job_ranks = members;
  for (int& member : job_ranks) member = parent.members()[member];
  try {
    return Member::join(parent.job(), id, rank, std::move(job_ranks), timeout,
                        Member::IfFailed::leave_unless_aborted);
  } catch (const Error& error) {
    throw split_error(parent, members, error);
  }
}

[[noreturn, gnu::noinline]] void throw_empty_communicator() {
  throw Error(ErrorCode::invalid_argument,
              "the communicator is empty: it was moved from, or split with no_color");
}

}  // namespace

Communicator::Communicator(std::shared_ptr<Member> member) : member_(std::move(member)) {}
Communicator::Communicator(Communicator&& other) noexcept = default;

Communicator& Communicator::operator=(Communicator&& other) noexcept {
  Communicator replaced(std::move(other));
  member_.swap(replaced.member_);
  return *this;
}

Communicator::~Communicator() {
  if (member_) member_->start_leaving();
}

const std::shared_ptr<Member>& Communicator::member() const {
  if (!member_) throw_empty_communicator();
  return member_;
}

int Communicator::rank() const { return member()->rank(); }
int Communicator::size() const { return member()->size(); }
const std::vector<int>& Communicator::job_ranks() const { return member()->members(); }
void Communicator::abort() { member()->abort("aborted the communicator"); }
void Communicator::close() { member()->close(); }

int Communicator::host_of(int rank) const {
  if (rank < 0 || rank >= size()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("host_of: rank is {}, but the ranks are 0 to {}", rank, size() - 1));
  }
  return member_->job()->roster.ranks[member_->members()[rank]].host;
}

Future<Communicator> Communicator::split(int color, int key, const CallOptions& options) {
  detail::CallBuilder call(member(), CallKind::split, options);
  if (color < 0 && color != no_color)
    call.throw_invalid("color is {}, but must be 0 or more, or no_color", color);
  const auto requests = std::make_shared<std::vector<SplitRequest>>(size(), SplitRequest{color, key});
  call.gather_records(*requests, DataType::int32);
  if (detail::TaskPtr failed = member_->fail_if_unread_error(CallKind::split))
    return detail::Access::wrap<Future<Communicator>>(failed);
  const std::uint64_t id = member_->next_child_id();
  if (color != no_color) call.operation().new_communicator = id;
  call.use_own_continuation_queue();
  const Seconds timeout = call.operation().timeout;
  return detail::Access::wrap<Future<void>>(call.launch()).then([parent = member_, id, requests, timeout] {
    return join_child(*parent, id, *requests, timeout);
  });
}

}  // namespace troupe
