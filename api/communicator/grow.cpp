// Adding processes to a running job: `grow` for the old ranks, and `from_running_job` for the new ones. Both
// kinds go through a new rendezvous, in which a server on rank 0 collects every rank's address, as for a new
// job.
#include <fmt/core.h>

#include <climits>
#include <random>
#include <thread>

#include "api/calls/call_builder.hpp"
#include "api/communicator/engine_lease.hpp"
#include "platform/os/system.hpp"
#include "transport/registry.hpp"

namespace troupe {
namespace {

using detail::Member;

constexpr Seconds retry_interval{0.05};

/// Checks that all old ranks come from one communicator. Each old rank contributes the old size, a random
/// number that its rank 0 drew, and that number negated. An all-reduce with `max` then yields both the
/// largest and the smallest number, which are equal only if all had the same.
using GrowToken = std::array<int, 3>;
// A newcomer's values are too low to affect the maximum.
constexpr GrowToken newcomer_token{0, INT_MIN, INT_MIN};

bool tokens_agree(const GrowToken& merged) { return merged[1] == -merged[2]; }

struct GrowRequest {
  int count;
  int token;
};

void require_root(const Settings& settings, std::string_view call) {
  const Transport* const transport = standalone_transport(settings);
  if (transport == nullptr) return;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{}: a job over {} cannot grow", call, transport->standalone.display_name));
}

RootAddress root_for(const JoinedJob& job, const std::string& given) {
  const bool has_met = !job.root.local_name.empty() || !job.root.hosts.empty();
  return given.empty() && has_met ? job.root : read_grow_root(given);
}

// A grown job always has an engine of its own.
std::shared_ptr<JoinedJob> rendezvous(const JoinRequest& join_request, const Settings& settings) {
  const std::shared_ptr<Engine> engine = Engine::join(join_request, settings);
  detail::make_shareable(engine);
  return std::make_shared<JoinedJob>(engine, join_request, settings, engine->network().roster());
}

/// Returns a future that fails when the communicator fails, and is cancelled when it closes. The future is a
/// receive with a tag that no send can match.
Future<void> watch_for_failure(const std::shared_ptr<Member>& member) {
  detail::CallBuilder call(member, CallKind::recv, {});
  call.peer(member->rank(), "source");
  call.operation().signature.root_or_tag = unused_tag;
  call.operation().is_internal = true;
  return detail::Access::wrap<Future<void>>(call.launch());
}

Error grow_cancelled(const Member& member) {
  return {ErrorCode::cancelled, fmt::format("grow: rank {} no longer waits for newcomers", member.rank())};
}

// Takes an old rank through the rendezvous. Stops if the grow is cancelled or the old communicator fails.
std::shared_ptr<JoinedJob> rendezvous_as_member(const std::shared_ptr<Member>& parent,
                                                JoinRequest join_request) {
  Future<void> failure_watch = watch_for_failure(parent);
  join_request.check = [&] {
    if (detail::continuation_abandoned()) throw grow_cancelled(*parent);
    try {
      if (failure_watch.ready()) failure_watch.get();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::cancelled || error.code() == ErrorCode::closed)
        throw grow_cancelled(*parent);
      throw;
    }
  };
  try {
    join_request.presence = parent->job()->engine->network().presence();
    return with_troupe_errors([&] { return rendezvous(join_request, parent->job()->settings); });
  } catch (const Error& error) {
    // Abort, so that the other ranks do not keep waiting. The rendezvous root that would tell them may never
    // have started.
    if (error.code() == ErrorCode::system || error.code() == ErrorCode::access_denied)
      parent->abort(fmt::format("could not grow: {}", error.what()));
    throw;
  }
}

// Joins the new communicator. The old ranks must either all switch to it or all stay, even if a rank dies
// meanwhile. So a rank switches only after two collectives, an all-reduce and a barrier. After a failure, the
// survivors shrink the new communicator, and switch if all of them had finished the all-reduce. If even the
// shrink fails, some ranks may have switched, and `in_doubt` is called.
std::pair<Communicator, Lineage> join_grown(std::shared_ptr<JoinedJob> job, GrowToken grow_token,
                                            const std::function<void()>& in_doubt) {
  std::vector<int> ranks = job->everyone();
  const int rank = job->engine->network().rank();
  const Seconds peer_timeout = job->settings.peer_timeout;
  Communicator grown =
      Member::join(std::move(job), first_communicator, rank, ranks, peer_timeout, Member::IfFailed::stay);
  try {
    GrowToken merged{};
    grown.all_reduce(grow_token, merged, ReduceOp::max).get();
    grow_token = merged;
    if (tokens_agree(grow_token)) grown.barrier().get();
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
  if (!tokens_agree(grow_token))
    throw Error(ErrorCode::mismatch, "grow: ranks of two communicators came to one root");
  std::ranges::replace_if(ranks, [&](int old) { return old >= grow_token[0]; }, newcomer);
  return {std::move(grown), Lineage{std::move(ranks)}};
}

bool is_retryable(const Error& error) {
  using enum ErrorCode;
  const std::array temporary{timeout, peer_lost, peer_silent, aborted, cancelled};
  return std::ranges::count(temporary, error.code()) > 0;
}

}  // namespace

Future<Communicator> Communicator::grow(int count, const GrowOptions& options) {
  detail::CallBuilder call(member(), CallKind::grow, {.timeout = options.timeout});
  if (count < 1 || count > max_ranks - size())
    call.throw_invalid("count is {}, but must be from 1 to {}", count, max_ranks - size());
  if (!member_->pending_growth.expired())
    call.throw_invalid("an earlier grow of this communicator is still pending");
  require_root(member_->job()->settings, "grow");
  JoinRequest join_request{.placement = {rank(), size() + count, root_for(*member_->job(), options.root)},
                           .key = "",
                           .members_before_grow = size(),
                           .timeout = call.operation().timeout};
  if (rank() == 0) {
    SelectionConfig selection = member_->job()->selection;
    selection.topology.reset();
    join_request.selection = encode(selection);
  }

  // The all-gather also acts as a barrier. No rank starts the rendezvous until all have called `grow`, and so
  // have left the rendezvous of any earlier one.
  const auto token = static_cast<int>(std::random_device()() >> 1);
  const auto requests = std::make_shared<std::vector<GrowRequest>>(size(), GrowRequest{count, token});
  member_->pending_growth = requests;
  call.gather_records(*requests, DataType::int32);
  call.use_own_continuation_queue();
  const auto admit = [parent = member_, join_request, requests] {
    const GrowRequest first = requests->front();
    const auto other =
        std::ranges::find_if(*requests, [&](GrowRequest request) { return request.count != first.count; });
    if (const auto rank = static_cast<int>(other - requests->begin()); other != requests->end()) {
      throw Error(ErrorCode::mismatch,
                  fmt::format("grow: ranks disagree on count: rank 0 has {}, rank {} has {}", first.count,
                              rank, other->count),
                  {0, rank});
    }
    const GrowToken grow_token{join_request.members_before_grow, first.token, -first.token};
    auto [grown, lineage] =
        join_grown(rendezvous_as_member(parent, join_request), grow_token, [&] { parent->start_leaving(); });
    grown.member_->lineage = std::move(lineage);
    return std::move(grown);
  };
  return call.start().then(admit);
}

Communicator Communicator::from_running_job(const std::string& root, const JoinOptions& options) {
  const Settings settings = apply_settings(options);
  require_root(settings, "from_running_job");
  JoinRequest join_request{
      .placement = {newcomer, 0, read_grow_root(root)}, .key = "", .timeout = settings.timeout};
  const auto deadline = deadline_after(settings.timeout);
  while (true) {
    try {
      auto [grown, lineage] = with_troupe_errors(
          [&] { return join_grown(rendezvous(join_request, settings), newcomer_token, [] {}); });
      grown.member_->lineage = std::move(lineage);
      return std::move(grown);
    } catch (const Error& error) {
      // Try again, since the job may shrink and then call `grow` once more.
      join_request.timeout = deadline - std::chrono::steady_clock::now() - retry_interval;
      if (!is_retryable(error) || *join_request.timeout <= retry_interval) throw;
      log(LogLevel::info, fmt::format("a new process tries again: {}", error.what()));
    }
    std::this_thread::sleep_for(retry_interval);
  }
}

}  // namespace troupe
