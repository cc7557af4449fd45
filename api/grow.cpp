// Taking new processes into a running job. All meet afresh at a root, as the ranks of a new job do.
#include <fmt/core.h>

#include <climits>
#include <numeric>
#include <random>
#include <thread>

#include "api/arguments.hpp"
#include "platform/system.hpp"

namespace troupe {
namespace {

using detail::Member;

constexpr Seconds between_knocks{0.05};

/// An old rank's: how many they are, a number that rank 0 drew, and its negative. The largest of each shows
/// whether all had the same.
using Badge = std::array<int, 3>;
constexpr Badge no_badge{0, INT_MIN, INT_MIN};

bool is_whole(const Badge& merged) { return merged[1] == -merged[2]; }

struct GrowWish {
  int count;
  int token;
};

void require_root(const Settings& settings, std::string_view call) {
  if (needs_root(settings)) return;
  throw Error(ErrorCode::invalid_argument, fmt::format("{}: a job over MMIO cannot grow", call));
}

RootAddress root_for(const Engine& engine, const std::string& given) {
  const bool has_met = !engine.root.local_name.empty() || !engine.root.hosts.empty();
  return given.empty() && has_met ? engine.root : read_growth_root(given);
}

/// Fails when the communicator does, and is cancelled when that is closed: no rank can send this tag.
Future<void> watch(const std::shared_ptr<Member>& member) {
  detail::Arguments call(member, Collective::recv, {});
  call.peer(member->rank(), "source");
  call.operation().signature.root = -1;
  return detail::Access::wrap<Future<void>>(call.launch());
}

Error withdrawn(const Member& member) {
  return {ErrorCode::cancelled, fmt::format("grow: rank {} no longer waits for newcomers", member.rank())};
}

std::shared_ptr<Engine> meet_as_veteran(const std::shared_ptr<Member>& parent, Ticket ticket) {
  Future<void> health = watch(parent);
  ticket.check = [&] {
    if (detail::continuation_abandoned()) throw withdrawn(*parent);
    try {
      if (health.ready()) health.get();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::cancelled || error.code() == ErrorCode::closed) throw withdrawn(*parent);
      throw;
    }
  };
  try {
    ticket.presence = parent->engine()->network->presence();
    return with_own_errors([&] { return std::make_shared<Engine>(ticket, parent->engine()->settings); });
  } catch (const Error& error) {
    // The other ranks may have no root to tell them of this.
    if (error.code() == ErrorCode::system || error.code() == ErrorCode::access_denied)
      parent->abort(fmt::format("could not grow: {}", error.what()));
    throw;
  }
}

// The old ranks must all move to the new communicator or all stay, whoever dies meanwhile. So nobody moves
// before two calls have passed, and after a failure the survivors move if all had finished the first. If they
// cannot agree, some may have moved, and `in_doubt` runs.
std::pair<Communicator, Lineage> move_in(std::shared_ptr<Engine> engine, Badge badge,
                                         const std::function<void()>& in_doubt) {
  std::vector<int> ranks(engine->network->roster().ranks.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  const int rank = engine->network->rank();
  const Seconds patience = engine->settings.peer_timeout;
  Communicator grown =
      Member::join(std::move(engine), first_communicator, rank, ranks, patience, Member::IfFailed::stay);
  try {
    Badge merged{};
    grown.all_reduce(badge, merged, ReduceOp::max).get();
    badge = merged;
    if (is_whole(badge)) grown.barrier().get();
  } catch (const Error& cause) {
    try {
      grown = grown.shrink().get();
    } catch (const Error&) {
      in_doubt();
      throw;
    }
    if (grown.lineage().finished_calls == 0)
      throw Error(ErrorCode::peer_lost, fmt::format("grow failed half way: {}", cause.what()));
    ranks = grown.lineage().old_ranks;
  }
  if (!is_whole(badge)) throw Error(ErrorCode::mismatch, "grow: ranks of two communicators came to one root");
  std::ranges::replace_if(ranks, [&](int old) { return old >= badge[0]; }, newcomer);
  return {std::move(grown), Lineage{std::move(ranks)}};
}

bool worth_another_knock(const Error& error) {
  using enum ErrorCode;
  const std::array passing{timeout, peer_lost, peer_silent, aborted, cancelled};
  return std::ranges::count(passing, error.code()) > 0;
}

}  // namespace

Future<Communicator> Communicator::grow(int count, const GrowOptions& options) {
  detail::Arguments call(member(), Collective::grow, {.timeout = options.timeout});
  if (count < 1 || count > most_ranks - size())
    call.refuse("count is {}, but must be from 1 to {}", count, most_ranks - size());
  if (!member_->pending_growth.expired())
    call.refuse("an earlier grow of this communicator is still pending");
  require_root(member_->engine()->settings, "grow");
  Ticket ticket{.placement = {rank(), size() + count, root_for(*member_->engine(), options.root)},
                .key = "",
                .veterans = size(),
                .timeout = call.operation().timeout};
  if (rank() == 0) {
    Policy policy = member_->engine()->policy;
    policy.topology.reset();
    ticket.policy = encode(policy);
  }

  // Nobody goes to the root before all have made the call, and so have left any earlier one.
  const auto token = static_cast<int>(std::random_device()() >> 1);
  const auto wishes = std::make_shared<std::vector<GrowWish>>(size(), GrowWish{count, token});
  member_->pending_growth = wishes;
  call.gather_records(*wishes, DataType::int32);
  call.continue_apart();
  const auto admit = [parent = member_, ticket, wishes] {
    const GrowWish first = wishes->front();
    const auto other =
        std::ranges::find_if(*wishes, [&](GrowWish wish) { return wish.count != first.count; });
    if (const auto rank = static_cast<int>(other - wishes->begin()); other != wishes->end()) {
      throw Error(ErrorCode::mismatch,
                  fmt::format("grow: ranks disagree on count: rank 0 has {}, rank {} has {}", first.count,
                              rank, other->count),
                  {0, rank});
    }
    const Badge badge{ticket.veterans, first.token, -first.token};
    auto [grown, lineage] = move_in(meet_as_veteran(parent, ticket), badge, [&] { parent->let_go(); });
    grown.member_->lineage = std::move(lineage);
    return std::move(grown);
  };
  return call.start().then(admit);
}

Communicator Communicator::from_running_job(const std::string& root, const JoinOptions& options) {
  const Settings settings = adopt_settings(options);
  require_root(settings, "from_running_job");
  Ticket ticket{.placement = {newcomer, 0, read_growth_root(root)}, .key = "", .timeout = settings.timeout};
  const auto deadline = deadline_after(settings.timeout);
  while (true) {
    try {
      auto [grown, lineage] = with_own_errors(
          [&] { return move_in(std::make_shared<Engine>(ticket, settings), no_badge, [] {}); });
      grown.member_->lineage = std::move(lineage);
      return std::move(grown);
    } catch (const Error& error) {
      // The job may shrink, and call grow again.
      ticket.timeout = deadline - std::chrono::steady_clock::now() - between_knocks;
      if (!worth_another_knock(error) || *ticket.timeout <= between_knocks) throw;
      log(LogLevel::info, fmt::format("a new process tries again: {}", error.what()));
    }
    std::this_thread::sleep_for(between_knocks);
  }
}

}  // namespace troupe
