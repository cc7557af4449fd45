#include "tests/simulation/player.hpp"

#include "actors/rank/rank.hpp"
#include "platform/hash/mix.hpp"
#include "platform/segment.hpp"
#include "tests/simulation/scenarios.hpp"

namespace troupe::sim {

using namespace std::chrono_literals;

struct Player::Engine {
  Engine(Job& job, Process& process)
      : settings(some_settings(process.world, Job::peer_timeout)),
        loop(settings, std::bind_front(&Process::set_timer, &process)),
        network(process, job.directory, process.id),
        channels(loop, network) {
    channels.expect(0);
  }

  // A rank's link to itself has to be polled.
  void settle() {
    loop.settle();
    for (std::uint64_t seen = -1; std::exchange(seen, loop.traffic()) != loop.traffic();) loop.turn();
  }

  Settings settings;
  Loop loop;
  SimNetwork network;
  ChannelManager channels;
};

struct Player::Member {
  [[nodiscard]] int size() const { return static_cast<int>(communicator.members.size()); }
  [[nodiscard]] Element* window() const {
    return segment ? reinterpret_cast<Element*>(segment->data()) : nullptr;
  }

  Chronicle& communicator;
  int rank;
  ActorRef<Rank> actor;
  std::shared_ptr<Segment> segment{};
  bool left = false;
};

Player::Player(Job& job, Process& its_process, bool pesters)
    : process(its_process),
      job_(job),
      world_(job.world),
      pesters_(pesters),
      engine_(std::make_unique<Engine>(job, process)) {
  process.settle = [this] { engine_->settle(); };
}

// The actors of a process that died are still there, and hold each other.
Player::~Player() {
  process.die(false);
  for (const auto& member : members_) {
    if (member->left) continue;
    tell(*member, Abort{{ErrorCode::aborted, "the simulation is over"}});
    tell(*member, Leave{&new_errand(nullptr, Collective::channel)});
  }
  engine_->settle();
  process.unplug();
  engine_->settle();
}

void Player::start(Chronicle& first) {
  program_.emplace(live(first));
  process.after(world_.latency(), [this] { program_->start(); });
}

Routine Player::live(Chronicle& first) {
  Member* member = &add_member(first);
  const bool joined = co_await join(*member, true);
  never_joined_ = !joined;
  while (joined) {
    current_ = member;
    completed_ = co_await perform(*member);
    (completed_ ? member->communicator.completed : member->communicator.failed) = true;
    if (completed_) {
      co_await leave(*member, Leave::Mode::settle);
      break;
    }
    Accord accord;
    const bool agreed = co_await shrink(*member, accord);
    if (!agreed) break;
    for (int& survivor : accord.survivors) survivor = member->communicator.members[survivor];
    co_await Sleep(process, world_.latency());
    job_.tempt_fate(true);
    member = &add_member(job_.chronicle(hash_combine(member->communicator.id, 0), accord.survivors, false));
    co_await join(*member, false);
  }
  co_await leave_all_but(nullptr);
  // A process that lives on refuses its peers otherwise than one that has gone.
  co_await Sleep(process, world_.dice.chance(0.5) ? Seconds(3s) : world_.latency());
  engine_->settle();
  world_.say("process {} exits", process.id);
  process.die(false);
  job_.note_exit();
  co_return true;
}

Player::Member& Player::add_member(Chronicle& communicator) {
  const std::vector<int>& members = communicator.members;
  const auto rank = static_cast<int>(std::ranges::find(members, process.id) - members.begin());
  Loop& loop = engine_->loop;
  return *members_.emplace_back(
      std::make_unique<Member>(Member{communicator, rank,
                                      loop.spawn<Rank>(loop, engine_->channels, communicator.id, rank,
                                                       communicator.group, Job::peer_timeout)}));
}

// A caller that finds the loop taken sends by mail.
template <class Message>
void Player::tell(Member& member, const Message& message) {
  if (world_.dice.chance(0.2)) {
    Loop::mail(*member.actor, message);
  } else {
    engine_->loop.settle();
    engine_->loop.tell(*member.actor, message);
    engine_->loop.settle();
  }
}

Errand& Player::new_errand(Member* judged, Collective kind) {
  Errand& errand = errands_.emplace_back(process);
  errand.signature.collective = kind;
  errand.timeout = involves_all(kind) || kind == Collective::channel ? Job::timeout : never;
  if (judged == nullptr) return errand;
  errand.on_finish = [this, judged](const Errand& call) {
    if (!call.error && call.signature.collective < Collective::shrink)
      ++judged->communicator.finished[judged->rank];
    job_.judge(judged->communicator, judged->rank, call);
  };
  return errand;
}

// Joining and leaving are no kind of call, and go by the name of `channel`.
Routine Player::join(Member& member, bool leaves_on_failure) {
  job_.tempt_fate(false);
  Errand& errand = new_errand(&member, Collective::channel);
  tell(member, Join{&errand, member.communicator.members, leaves_on_failure});
  co_return co_await errand;
}

Routine Player::perform(Member& member) {
  const Script& script = member.communicator.script;
  const bool has_window = std::ranges::any_of(
      script.lines, [](const Line& line) { return line.in_window || is_one_sided(line.kind); });
  if (has_window) {
    member.segment = std::make_shared<Segment>(1, (script.window_elements + 1) * sizeof(Element));
    fill_window(script, member.rank, member.window());
    tell(member, Adopt{member.segment});
  }
  std::vector<Errand*> in_flight;
  for (const Line& line : script.lines) {
    job_.tempt_fate(false);
    co_await Sleep(process, std::exchange(dawdling_, 0s) + world_.reaction());
    if (line.kind != Collective::split) start_line(member, line, in_flight);
    if (&member == current_ && std::exchange(impatient_, false)) co_return false;
    if (!line.waits) continue;
    for (Errand* errand : in_flight) {
      const bool succeeded = co_await *errand;
      if (!succeeded) co_return false;
    }
    in_flight.clear();
    const bool went_well = line.kind != Collective::split || co_await split(member, line);
    if (!went_well) co_return false;
    // As in a shrink, the old communicator stays until the new one has passed a barrier.
    if (&member == current_) co_await leave_all_but(&member);
  }
  co_return true;
}

Errand& Player::call(Member& member, const Line& line, Collective part, std::uint64_t child) {
  Errand& errand = new_errand(line.kind == Collective::recv ? nullptr : &member, part);
  errand.prepare(line, part, member.rank, member.size(), member.window());
  errand.child = child;
  if (part == Collective::recv && world_.dice.chance(0.3)) errand.peer = -1;
  if (involves_all(part)) ++member.communicator.started[member.rank];
  tell(member, Start{&errand});
  return errand;
}

void Player::start_line(Member& member, Line line, std::vector<Errand*>& in_flight) {
  using enum Collective;
  if (line.kind == recv) return tell(member, Cancel{&call(member, line, recv)});
  if (line.kind != barrier && involves_all(line.kind) && line.count > 0 && std::exchange(blunders_, false))
    --line.count;
  std::vector parts{line.kind};
  if (line.kind == send) parts = world_.dice.pick<std::vector<Collective>>({{send, recv}, {recv, send}});
  if (line.kind == put) parts = {put, signal, wait};
  for (const Collective part : parts) in_flight.push_back(&call(member, line, part));
  if (line.is_tile)
    process.after(world_.latency(), [this, &member, tile = in_flight.back()] { tell(member, Commit{tile}); });
}

Routine Player::split(Member& parent, Line line) {
  Errand& gathering = call(parent, line, Collective::split, line.salt);
  const bool gathered = co_await gathering;
  if (!gathered) co_return false;
  const auto color_of = [&](int id) { return hash_combine(line.salt, id) % 2; };
  std::vector<int> members = parent.communicator.members;
  std::erase_if(members, [&](int id) { return color_of(id) != color_of(process.id); });
  Member& child = add_member(job_.chronicle(line.salt, members, true));
  bool went_well = co_await join(child, true);
  if (went_well) went_well = co_await perform(child);
  co_await leave(child, went_well ? Leave::Mode::settle : Leave::Mode::plain);
  co_return went_well;
}

Routine Player::shrink(Member& member, Accord& accord) {
  const Seconds longest = (world_.dice.chance(0.3) ? 5 : 1) * Job::peer_timeout;
  co_await Sleep(process, world_.dice.chance(0.05) ? world_.dice.between(0s, longest) : world_.latency());
  job_.tempt_fate(true);
  shrinking_ = true;
  member.communicator.shrinking.insert(member.rank);
  Errand& errand = new_errand(&member, Collective::shrink);
  errand.child = hash_combine(member.communicator.id, 0);
  tell(member, Shrink{&errand, job_.allow_minority, &accord});
  pester(member, false);
  const bool agreed = co_await errand;
  shrinking_ = false;
  if (agreed) job_.judge(member.communicator, member.rank, accord);
  co_return agreed;
}

Routine Player::leave(Member& member, Leave::Mode mode) {
  const bool closes = mode == Leave::Mode::settle;
  if (closes) job_.tempt_fate(false);
  Errand& errand = new_errand(closes ? &member : nullptr, Collective::channel);
  tell(member, Leave{&errand, mode});
  pester(member, true);
  const bool went_well = co_await errand;
  member.left = true;
  co_return went_well;
}

Routine Player::leave_all_but(const Member* kept) {
  for (const auto& member : members_) {
    if (member.get() != kept && !member->left) co_await leave(*member, Leave::Mode::plain);
  }
  co_return true;
}

// As other threads of the program may.
void Player::pester(Member& member, bool may_leave) {
  while (pesters_ && world_.dice.chance(0.1)) {
    process.after(world_.latency(), [this, &member, may_leave] {
      const int deed = world_.dice.below(may_leave ? 3 : 2);
      Errand& errand = new_errand(nullptr, deed == 0   ? Collective::barrier
                                           : deed == 1 ? Collective::shrink
                                                       : Collective::channel);
      if (deed == 2) return tell(member, Leave{&errand});
      errand.on_finish = [this](const Errand& call) {
        if (!call.error) world_.fail("{} should have been refused", call.title());
      };
      deed == 0 ? tell(member, Start{&errand}) : tell(member, Shrink{&errand});
    });
  }
}

void Player::crash() {
  crashed_ = true;
  process.die(true);
  job_.note_exit();
}

bool Player::abort() {
  if (current_ == nullptr) return false;
  Member& member = *current_;
  const Error cause(ErrorCode::aborted, fmt::format("rank {} aborted the communicator", member.rank),
                    {member.rank});
  Loop::mail(*member.actor, Abort{cause});
  process.wake();
  return shrinking_;
}

void Player::desert() {
  if (current_ == nullptr) return;
  Loop::mail(*current_->actor, Leave{&new_errand(nullptr, Collective::channel),
                                     world_.dice.pick({Leave::Mode::plain, Leave::Mode::hurry})});
  process.wake();
}

void Player::audit() const {
  if (crashed_) return;
  for (const Errand& errand : errands_) errand.audit();
}

}  // namespace troupe::sim
