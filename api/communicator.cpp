// A communicator's life: moves, splits and its end.
#include <fmt/core.h>

#include "api/arguments.hpp"

namespace troupe {
namespace {

using detail::Member;

struct Wish {
  int color;
  int key;
};

Communicator join_child(const Member& parent, std::uint64_t id, const std::vector<Wish>& wishes,
                        Seconds timeout) {
  const int color = wishes[parent.rank()].color;
  if (color == no_color) return {};
  std::vector<int> members;
  for (int rank = 0; rank < std::ssize(wishes); ++rank) {
    if (wishes[rank].color == color) members.push_back(rank);
  }
  std::ranges::stable_sort(members, {}, [&](int rank) { return wishes[rank].key; });
  const auto rank = static_cast<int>(std::ranges::find(members, parent.rank()) - members.begin());
  for (int& member : members) member = parent.members()[member];
  return Member::join(parent.engine(), id, rank, std::move(members), timeout);
}

[[noreturn, gnu::noinline]] void refuse_empty_communicator() {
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
  if (member_) member_->let_go();
}

const std::shared_ptr<Member>& Communicator::member() const {
  if (!member_) refuse_empty_communicator();
  return member_;
}

int Communicator::rank() const { return member()->rank(); }
int Communicator::size() const { return member()->group().size(); }
void Communicator::abort() { member()->abort("aborted the communicator"); }
void Communicator::close() { member()->close(); }

Future<Communicator> Communicator::split(int color, int key, const CallOptions& options) {
  detail::Arguments call(member(), Collective::split, options);
  if (color < 0 && color != no_color) call.refuse("color is {}, but must be 0 or more, or no_color", color);
  const auto wishes = std::make_shared<std::vector<Wish>>(size(), Wish{color, key});
  call.gather_records(*wishes, DataType::int32);
  if (detail::TaskPtr failed = member_->fail_with_unread(Collective::split))
    return detail::Access::wrap<Future<Communicator>>(failed);
  const std::uint64_t id = member_->next_child_id();
  if (color != no_color) call.operation().child = id;
  call.continue_apart();
  const Seconds timeout = call.operation().timeout;
  return detail::Access::wrap<Future<void>>(call.launch()).then([parent = member_, id, wishes, timeout] {
    return join_child(*parent, id, *wishes, timeout);
  });
}

}  // namespace troupe
