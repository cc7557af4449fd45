#include "tests/simulation/rank_process.hpp"

#include "actors/rank/rank.hpp"
#include "messages/hash.hpp"
#include "platform/os/window_memory.hpp"
#include "tests/simulation/scenarios.hpp"

namespace troupe::sim {

using namespace std::chrono_literals;

struct RankProcess::Engine {
  Engine(Job& job, Process& process)
      : settings(random_settings(process.simulator, Job::peer_timeout)),
        loop(settings, std::bind_front(&Process::set_timer, &process)),
        rdma(job.rdma_faults ? std::make_unique<RdmaHost>(process, loop.io(), *job.rdma_faults) : nullptr),
        network(process, job.directory, process.id, rdma.get()),
        channels(loop, network) {
    channels.expect(0);
  }

  // Delivers the queued messages, and then polls until the traffic stops, because a rank's link to itself
  // makes progress only when it is polled.
  void settle() {
    do {
      loop.dispatch_pending();
      for (std::uint64_t seen = -1; std::exchange(seen, loop.traffic()) != loop.traffic();) loop.poll_all();
    } while (rdma && rdma->before_sleep());
  }

  Settings settings;
  Loop loop;
  std::unique_ptr<RdmaHost> rdma;
  SimNetwork network;
  ChannelManager channels;
};

struct RankProcess::Membership {
  [[nodiscard]] int size() const { return static_cast<int>(communicator.members.size()); }
  [[nodiscard]] Element* window() const {
    return segment ? reinterpret_cast<Element*>(segment->data()) : nullptr;
  }

  CommunicatorHistory& communicator;
  int rank;
  ActorRef<Rank> actor;
  std::shared_ptr<WindowMemory> segment{};
  /// The collectives that may not have finished.
  std::vector<CheckedCall*> collectives{};
  bool left = false;
};

RankProcess::RankProcess(Job& job, Process& its_process, bool makes_invalid_calls)
    : process(its_process),
      job_(job),
      simulator_(job.simulator),
      makes_invalid_calls_(makes_invalid_calls),
      engine_(std::make_unique<Engine>(job, process)) {
  process.on_loop_turn = [this] { engine_->settle(); };
}

// A dead process's actors still exist and refer to each other, so shut them down to free them.
RankProcess::~RankProcess() {
  process.die(false);
  for (const auto& member : members_) {
    if (member->left) continue;
    tell(*member, Abort{{ErrorCode::aborted, "the simulation is over"}});
    tell(*member, Leave{&new_checked_call(nullptr, CallKind::channel)});
  }
  engine_->settle();
  process.end_readers();
  engine_->settle();
}

void RankProcess::start(CommunicatorHistory& first) {
  program_.emplace(run_program(first));
  process.after(simulator_.latency(), [this] { program_->start(); });
}

Task RankProcess::run_program(CommunicatorHistory& first) {
  Membership* member = &add_member(first);
  const bool joined = co_await join(*member, true);
  never_joined_ = !joined;
  while (joined) {
    current_ = member;
    completed_ = co_await run_script(*member);
    (completed_ ? member->communicator.completed : member->communicator.failed) = true;
    if (completed_) {
      co_await leave(*member, Leave::Mode::confirm);
      break;
    }
    if (job_.agrees_before_shrink) {
      const bool agreed_twice = co_await agree_twice(*member);
      if (!agreed_twice) break;
    }
    ShrinkDecision decision;
    const bool agreed = co_await shrink(*member, decision);
    if (!agreed) break;
    for (int& survivor : decision.survivors) survivor = member->communicator.members[survivor];
    co_await Sleep(process, simulator_.latency());
    job_.maybe_schedule_fault(true);
    member =
        &add_member(job_.history_of(hash_combine(member->communicator.id, 0), decision.survivors, false));
    co_await join(*member, false);
  }
  co_await leave_all_but(nullptr);
  // Sometimes linger, because peers are refused differently by a live process than by one that has exited.
  co_await Sleep(process, simulator_.rng.chance(0.5) ? Seconds(3s) : simulator_.latency());
  engine_->settle();
  simulator_.log("process {} exits", process.id);
  process.die(false);
  job_.note_exit();
  co_return true;
}

RankProcess::Membership& RankProcess::add_member(CommunicatorHistory& communicator) {
  const std::vector<int>& members = communicator.members;
  const auto rank = static_cast<int>(std::ranges::find(members, process.id) - members.begin());
  Loop& loop = engine_->loop;
  return *members_.emplace_back(
      std::make_unique<Membership>(Membership{communicator, rank,
                                              loop.spawn<Rank>(loop, engine_->channels, communicator.id, rank,
                                                               communicator.group, Job::peer_timeout)}));
}

// Sometimes use the mailbox, as a real caller does when another thread holds the loop.
template <class Message>
void RankProcess::tell(Membership& member, const Message& message) {
  if (simulator_.rng.chance(0.2)) {
    Loop::mail(*member.actor, message);
  } else {
    engine_->loop.dispatch_pending();
    engine_->loop.tell(*member.actor, message);
    engine_->loop.dispatch_pending();
  }
}

CheckedCall& RankProcess::new_checked_call(Membership* checked_member, CallKind kind) {
  CheckedCall& checked_call = checked_calls_.emplace_back(process);
  checked_call.signature.kind = kind;
  checked_call.timeout = is_collective(kind) || kind == CallKind::channel ? Job::timeout : never;
  if (checked_member == nullptr) return checked_call;
  checked_call.on_finish = [this, checked_member](const CheckedCall& call) {
    CommunicatorHistory& history = checked_member->communicator;
    const int rank = checked_member->rank;
    if (!call.error && call.signature.kind < CallKind::shrink)
      history.finished_early.emplace(rank, call.signature.call);
    while (history.finished_early.erase({rank, history.finished[rank] + 1}) > 0) ++history.finished[rank];
    job_.check_call(history, rank, call);
  };
  return checked_call;
}

// `CallKind` has no value for joining or leaving, so those calls use `channel`.
Task RankProcess::join(Membership& member, bool leaves_on_failure) {
  job_.maybe_schedule_fault(false);
  CheckedCall& checked_call = new_checked_call(&member, CallKind::channel);
  tell(member, Join{&checked_call, member.communicator.members, leaves_on_failure});
  co_return co_await checked_call;
}

Task RankProcess::run_script(Membership& member) {
  const Script& script = member.communicator.script;
  const bool has_window = std::ranges::any_of(script.calls, [](const ScriptedCall& scripted) {
    return scripted.in_window || is_one_sided(scripted.kind);
  });
  if (has_window) {
    member.segment = std::make_shared<WindowMemory>(1, (script.window_elements + 1) * sizeof(Element));
    fill_window(script, member.rank, member.window());
    tell(member, AddWindow{member.segment});
  }
  std::vector<CheckedCall*> in_flight;
  for (const ScriptedCall& scripted : script.calls) {
    job_.maybe_schedule_fault(false);
    co_await Sleep(process, std::exchange(next_call_delay_, 0s) + simulator_.wake_delay());
    if (&member == current_ && &scripted == &script.calls.back() && last_barrier_delay_ > 0s) {
      job_.note_absence(process.id);
      co_await Sleep(process, std::exchange(last_barrier_delay_, 0s));
    }
    if (scripted.slow_rank == member.rank) co_await Sleep(process, 20 * simulator_.latency());
    if (scripted.kind != CallKind::split) start_scripted_call(member, scripted, in_flight);
    if (&member == current_ && std::exchange(shrinks_without_cause_, false)) co_return false;
    if (!scripted.waits) continue;
    for (CheckedCall* checked_call : in_flight) {
      const bool succeeded = co_await *checked_call;
      if (!succeeded) co_return false;
    }
    in_flight.clear();
    const bool ok = scripted.kind != CallKind::split || co_await split(member, scripted);
    if (!ok) co_return false;
    // Like the real shrink, keep the old communicator until the new one has passed a barrier.
    if (&member == current_) co_await leave_all_but(&member);
  }
  // Over RDMA, freeing a window deregisters it, while writes that were given up may still be on their way.
  if (has_window && job_.rdma_faults && simulator_.rng.chance(0.5))
    tell(member, RemoveWindow{member.segment->id()});
  co_return true;
}

CheckedCall& RankProcess::call(Membership& member, const ScriptedCall& scripted, CallKind part,
                               std::uint64_t child) {
  CheckedCall& checked_call = new_checked_call(scripted.kind == CallKind::recv ? nullptr : &member, part);
  checked_call.prepare(scripted, part, member.rank, member.size(), member.window());
  checked_call.new_communicator = child;
  if (part == CallKind::recv && simulator_.rng.chance(0.3)) checked_call.peer = -1;
  if (is_collective(part)) {
    ++member.communicator.started[member.rank];
    // Each rank decides this for itself, so the ranks differ in which calls must wait.
    if (!member.collectives.empty() && simulator_.rng.chance(0.3))
      checked_call.reuse_buffer_of(*member.collectives[simulator_.rng.below(member.collectives.size())]);
    std::erase_if(member.collectives, [](const CheckedCall* earlier) { return earlier->await_ready(); });
    member.collectives.push_back(&checked_call);
  }
  tell(member, Start{&checked_call});
  return checked_call;
}

void RankProcess::start_scripted_call(Membership& member, ScriptedCall scripted,
                                      std::vector<CheckedCall*>& in_flight) {
  using enum CallKind;
  if (scripted.kind == recv) {
    process.after(simulator_.latency(), [this, &member, unwanted = &call(member, scripted, send)] {
      tell(member, Cancel{unwanted});
    });
    return tell(member, Cancel{&call(member, scripted, recv)});
  }
  if (scripted.kind != barrier && is_collective(scripted.kind) && scripted.count > 0 &&
      std::exchange(passes_wrong_count_, false))
    --scripted.count;
  std::vector parts{scripted.kind};
  if (scripted.kind == send) parts = simulator_.rng.pick<std::vector<CallKind>>({{send, recv}, {recv, send}});
  if (scripted.kind == put) parts = {put, signal, wait};
  if (scripted.overwrites) {
    ScriptedCall earlier = scripted;
    earlier.is_overwritten = true;
    in_flight.push_back(&call(member, earlier, scripted.kind));
  }
  for (const CallKind part : parts) in_flight.push_back(&call(member, scripted, part));
  if (scripted.is_tile)
    process.after(simulator_.latency(),
                  [this, &member, tile = in_flight.back()] { tell(member, CommitTile{tile}); });
}

Task RankProcess::split(Membership& parent, ScriptedCall scripted) {
  CheckedCall& gathering = call(parent, scripted, CallKind::split, scripted.salt);
  const bool gathered = co_await gathering;
  if (!gathered) co_return false;
  const auto color_of = [&](int id) { return hash_combine(scripted.salt, id) % 2; };
  std::vector<int> members = parent.communicator.members;
  std::erase_if(members, [&](int id) { return color_of(id) != color_of(process.id); });
  Membership& child = add_member(job_.history_of(scripted.salt, members, true));
  bool ok = co_await join(child, true);
  if (ok) ok = co_await run_script(child);
  co_await leave(child, ok ? Leave::Mode::confirm : Leave::Mode::plain);
  co_return ok;
}

Task RankProcess::shrink(Membership& member, ShrinkDecision& decision) {
  const Seconds longest = (simulator_.rng.chance(0.3) ? 5 : 1) * Job::peer_timeout;
  co_await Sleep(process,
                 simulator_.rng.chance(0.05) ? simulator_.rng.between(0s, longest) : simulator_.latency());
  job_.maybe_schedule_fault(true);
  shrinking_ = true;
  member.communicator.shrinking.insert(member.rank);
  CheckedCall& checked_call = new_checked_call(&member, CallKind::shrink);
  checked_call.new_communicator = hash_combine(member.communicator.id, 0);
  tell(member, Shrink{&checked_call, job_.allow_minority, &decision});
  make_invalid_calls(member, false);
  const bool agreed = co_await checked_call;
  shrinking_ = false;
  if (agreed) job_.check_shrink(member.communicator, member.rank, decision);
  co_return agreed;
}

// Like an MPI program, revoke the communicator first, so that the other ranks' calls end too.
Task RankProcess::agree_twice(Membership& member) {
  tell(member, Abort{{ErrorCode::aborted,
                      fmt::format("rank {} revoked the communicator", member.rank),
                      {member.rank}}});
  for (const int round : {0, 1}) {
    co_await Sleep(process, simulator_.latency());
    job_.maybe_schedule_fault(true);
    ShrinkDecision decision;
    CheckedCall& checked_call = new_checked_call(&member, CallKind::shrink);
    tell(member, Agree{&checked_call, &decision, ~(std::uint64_t{1} << member.rank % 64)});
    const bool agreed = co_await checked_call;
    if (!agreed) co_return false;
    job_.check_agreement(member.communicator, member.communicator.agreements[round], member.rank, decision);
  }
  co_return true;
}

Task RankProcess::leave(Membership& member, Leave::Mode mode) {
  const bool closes = mode == Leave::Mode::confirm;
  if (closes) job_.maybe_schedule_fault(false);
  CheckedCall& checked_call = new_checked_call(closes ? &member : nullptr, CallKind::channel);
  tell(member, Leave{&checked_call, mode});
  make_invalid_calls(member, true);
  const bool ok = co_await checked_call;
  member.left = true;
  co_return ok;
}

Task RankProcess::leave_all_but(const Membership* kept) {
  for (const auto& member : members_) {
    if (member.get() != kept && !member->left) co_await leave(*member, Leave::Mode::plain);
  }
  co_return true;
}

// Makes calls on a communicator that is shrinking or leaving, as other threads of a program might.
void RankProcess::make_invalid_calls(Membership& member, bool may_leave) {
  while (makes_invalid_calls_ && simulator_.rng.chance(0.1)) {
    process.after(simulator_.latency(), [this, &member, may_leave] {
      const int choice = simulator_.rng.below(may_leave ? 3 : 2);
      CheckedCall& checked_call = new_checked_call(nullptr, choice == 0   ? CallKind::barrier
                                                            : choice == 1 ? CallKind::shrink
                                                                          : CallKind::channel);
      if (choice == 2) return tell(member, Leave{&checked_call});
      checked_call.on_finish = [this](const CheckedCall& call) {
        if (!call.error) simulator_.fail("{} should have been refused", call.title());
      };
      choice == 0 ? tell(member, Start{&checked_call}) : tell(member, Shrink{&checked_call});
    });
  }
}

void RankProcess::crash() {
  crashed_ = true;
  process.die(true);
  job_.note_exit();
}

bool RankProcess::abort() {
  if (current_ == nullptr) return false;
  Membership& member = *current_;
  const Error cause(ErrorCode::aborted, fmt::format("rank {} aborted the communicator", member.rank),
                    {member.rank});
  Loop::mail(*member.actor, Abort{cause});
  process.wake();
  return shrinking_;
}

void RankProcess::close_early() {
  if (current_ == nullptr) return;
  Loop::mail(*current_->actor, Leave{&new_checked_call(nullptr, CallKind::channel),
                                     simulator_.rng.pick({Leave::Mode::plain, Leave::Mode::no_wait})});
  process.wake();
}

void RankProcess::check_at_end() const {
  if (crashed_) return;
  for (const CheckedCall& checked_call : checked_calls_) checked_call.check_at_end();
}

}  // namespace troupe::sim
