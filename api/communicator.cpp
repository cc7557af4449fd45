// How communicators begin and end.
#include <fmt/core.h>

#include <future>
#include <numeric>

#include "api/arguments.hpp"
#include "messages/wire.hpp"
#include "platform/system.hpp"

namespace troupe {
namespace {

using detail::Member;

Settings apply_settings(const JoinOptions& options) {
  Settings settings = read_settings(options);
  set_log_level(settings.log_level);
  return settings;
}

Communicator join(const Ticket& ticket, const Settings& settings) {
  std::vector<int> everyone(ticket.placement.size);
  std::iota(everyone.begin(), everyone.end(), 0);
  return with_own_errors([&] {
    return Member::join(std::make_shared<Engine>(ticket, settings), first_communicator, ticket.placement.rank,
                        std::move(everyone));
  });
}

Communicator accept(const Invitation& invitation, int rank, int size, const Settings& settings) {
  return join({{rank, size, {invitation.local_name, invitation.hosts, invitation.port}}, invitation.key},
              settings);
}

void check_range(std::string_view argument, int value, int least, int most) {
  if (value >= least && value <= most) return;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{} is {}, but must be from {} to {}", argument, value, least, most));
}

struct Choice {
  int color;
  int key;
};

Communicator join_child(const Member& parent, std::uint64_t id, const std::vector<Choice>& choices) {
  const int color = choices[parent.rank()].color;
  if (color == no_color) return {};
  std::vector<int> members;
  for (int rank = 0; rank < std::ssize(choices); ++rank) {
    if (choices[rank].color == color) members.push_back(rank);
  }
  std::ranges::stable_sort(members, {}, [&](int rank) { return choices[rank].key; });
  const auto rank = static_cast<int>(std::ranges::find(members, parent.rank()) - members.begin());
  for (int& member : members) member = parent.members()[member];
  return Member::join(parent.engine(), id, rank, std::move(members));
}

}  // namespace

Communicator Communicator::from_env(const JoinOptions& options) {
  const Settings settings = apply_settings(options);
  return join({read_placement(), ""}, settings);
}

Communicator Communicator::from_root_info(const RootInfo& root, int rank, int size,
                                          const JoinOptions& options) {
  check_range("from_root_info: size", size, 1, most_ranks);
  check_range("from_root_info: rank", rank, 0, size - 1);
  return accept(decode_invitation(root.text()), rank, size, apply_settings(options));
}

std::vector<Communicator> Communicator::in_process(int size, const JoinOptions& options) {
  constexpr int most_threads = 1024;
  check_range("in_process: size", size, 1, most_threads);
  const Settings settings = apply_settings(options);
  const Invitation invitation = invite({}, settings);
  std::vector<std::future<Communicator>> joining;
  joining.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    joining.push_back(std::async(std::launch::async, accept, invitation, rank, size, settings));
  }
  std::vector<Communicator> ranks;
  ranks.reserve(size);
  for (std::future<Communicator>& joined : joining) ranks.push_back(joined.get());
  return ranks;
}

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
  if (!member_) {
    throw Error(ErrorCode::invalid_argument,
                "the communicator is empty: it was moved from, or split with no_color");
  }
  return member_;
}

int Communicator::rank() const { return member()->rank(); }
int Communicator::size() const { return member()->group().size; }
void Communicator::abort() { member()->abort("aborted the communicator"); }
void Communicator::close() { member()->close(); }

Future<Communicator> Communicator::split(int color, int key, const CallOptions& options) {
  detail::Arguments call(member(), Collective::split, options);
  if (color < 0 && color != no_color)
    call.refuse(fmt::format("color is {}, but must be 0 or more, or no_color", color));
  const auto choices = std::make_shared<std::vector<Choice>>(size(), Choice{color, key});
  call.input({&(*choices)[rank()], 2, DataType::int32}, true);
  call.output({choices->data(), 2 * choices->size(), DataType::int32});
  call.count(2);
  if (detail::TaskPtr failed = member_->fail_with_unread())
    return detail::Access::wrap<Future<Communicator>>(failed);
  const std::uint64_t id = member_->next_child_id();
  if (color != no_color) call.operation().child = id;
  return detail::Access::wrap<Future<void>>(call.launch()).then([parent = member_, id, choices] {
    return join_child(*parent, id, *choices);
  });
}

}  // namespace troupe
