#include "actors/rank/collectives/turn_scheduler.hpp"

#include <algorithm>
#include <utility>

#include "platform/kernels/strided_layout.hpp"

namespace troupe {
namespace {

bool share_bytes(const CallBuffer& one, const CallBuffer& other) {
  return may_overlap({one.data, one.bytes, one.layout}, {other.data, other.bytes, other.layout});
}

bool buffers_conflict(const Call& one, const Call& other) {
  return share_bytes(one.output, other.output) || share_bytes(one.output, other.input) ||
         share_bytes(one.input, other.output);
}

// A barrier promises that the earlier calls have finished, and programs also use the calls that make a
// communicator or a window in that way.
bool waits_for_all_earlier(CallKind kind) { return kind == CallKind::barrier || kind >= CallKind::split; }

}  // namespace

TurnScheduler::TurnScheduler(Ports& ports, CallChecker& checker, const CommunicatorInfo& group)
    : ports_(ports),
      checker_(checker),
      limits_(group.overlap),
      buffers_(limits_.bulk_bytes),
      frames_(group, memory_, buffers_),
      calls_(&memory_),
      turns_(&memory_),
      slot_waiters_(&memory_),
      ready_small_calls_(&memory_),
      bulk_calls_(&memory_) {}

void TurnScheduler::add(Call& call, const ProgramCache::Entry& entry) {
  CallState state{
      .call = &call, .signature = entry.planned, .storage = entry.storage, .program = entry.program};
  state.signature.call = checker_.begun() + 1;
  state.is_small = entry.program.chunking.turns == 1 && entry.turn_bytes <= limits_.small_bytes;
  // Counting at least this much for each turn also limits their number.
  if (!state.is_small)
    state.turn_bytes = std::max(entry.turn_bytes, (limits_.bulk_bytes - 1) / OverlapLimits::max_turns + 1);
  const bool follows_tile = !idle() && calls_.back().signature.tiling == Tiling::tile;
  state.first_tile = follows_tile ? calls_.back().first_tile : state.signature.call;
  calls_.push_back(std::move(state));
}

void TurnScheduler::add_segmented(Call& call, const ProgramCache::Entry& entry) {
  add(call, entry);
  calls_.back().is_segmented = true;
  calls_.back().is_small = false;
}

void TurnScheduler::add_segment(const Call& segment, std::size_t end_turn) {
  segments_.emplace_back(&segment, std::min(end_turn, calls_.front().program.chunking.turns));
  start_turns();
}

void TurnScheduler::begin_last() {
  CallState& state = calls_.back();
  const std::uint64_t number = state.signature.call;
  // Write only these two fields, because the caller's thread may be reading the others.
  state.call->signature.call = number;
  state.call->signature.plan = state.signature.plan;
  recently_used_ = true;
  if (!state.is_segmented) ports_.begin(*state.call, true);
  checker_.begin(state.signature);
  frames_.for_each_unread(number,
                          [&](int peer, const Signature& theirs) { check_frame(state, peer, theirs); });
  // Frames are not sorted while the scheduler is idle, because the ports may then serve a call that runs
  // alone.
  if (calls_.size() == 1) {
    for (const auto& port : ports_.created(Lane::collective)) sort_frames(*port);
  }
  state.waits_for = find_dependency(state);
  if (!state.is_small) bulk_calls_.push_back(number);
  if (state.is_small && state.waits_for == 0) ready_small_calls_.push_back(number);
  start_turns();
}

// The buffer of a tile extends to the end of the whole call's, but the tiles of one call never share
// elements.
std::uint64_t TurnScheduler::find_dependency(const CallState& state) const {
  const bool waits_for_all = waits_for_all_earlier(state.signature.kind);
  for (std::uint64_t number = state.first_tile - 1; number >= first_number(); --number) {
    const Call* const earlier = calls_[number - first_number()].call;
    if (earlier != nullptr && (waits_for_all || buffers_conflict(*earlier, *state.call))) return number;
  }
  return 0;
}

TurnId TurnScheduler::oldest_turn() const {
  const TurnId next{first_number(), calls_.front().started};
  return turns_.empty() ? next : std::min(next, turns_.begin()->first);
}

void TurnScheduler::on_port_update(Port& port) {
  // Sort before any turn runs. A turn that finds no frame asks the link to put the next one in its place,
  // which would be wrong if the frame had come already.
  sort_frames(port);
  while (port.can_put()) {
    const auto first = slot_waiters_.lower_bound({port.peer()});
    if (first == slot_waiters_.end() || first->peer != port.peer()) break;
    const SlotWaiter waiter = *first;
    slot_waiters_.erase(first);
    if (waiter.is_bulk) --bulk_slot_waiters_;
    run(turns_.find(waiter.turn));
  }
  for (const TurnId id : woken_) {
    const auto turn = turns_.find(id);
    if (turn != turns_.end() && turn->second.executor->awaits_frame_from(port)) run(turn);
  }
  woken_.clear();
  start_turns();
}

void TurnScheduler::sort_frames(Port& port) {
  while (const Frame* const frame = frames_.next_unsorted(port)) {
    const FrameHeader header = *frame->header;
    const std::uint64_t call = header.signature.call;
    const bool has_begun = call <= checker_.begun();
    // Any other kind of frame belongs to a call that runs alone, so nothing behind it is needed before then.
    const bool is_of_turn = header.kind == FrameKind::turn_chunk || header.kind == FrameKind::early_chunk;
    if (has_begun && (!is_of_turn || call < first_number() || state_of(call).call == nullptr))
      checker_.reject_stale_frame(port.peer(), header.signature);
    if (!is_of_turn) return;
    frames_.sort_next(port);
    if (!has_begun) continue;

    const CallState& state = state_of(call);
    check_frame(state, port.peer(), header.signature);
    const std::size_t ahead = static_cast<std::uint8_t>(header.turn - state.retired);
    if (state.retired + ahead < state.started) woken_.push_back({call, state.retired + ahead});
  }
}

void TurnScheduler::check_frame(const CallState& state, int peer, const Signature& theirs) const {
  Signature mine = state.signature;
  // The step that reads such a frame checks its count.
  if (has_local_counts(mine.kind) && theirs.kind == mine.kind) mine.count = theirs.count;
  if (mine != theirs) throw mismatch_error(ports_.rank(), mine, peer, theirs);
}

void TurnScheduler::reject_unread_frames(std::uint64_t call) const {
  frames_.for_each_unread(
      call, [this](int peer, const Signature& theirs) { checker_.reject_stale_frame(peer, theirs); });
}

void TurnScheduler::start_turns() {
  while (true) {
    if (!ready_small_calls_.empty()) {
      CallState& state = state_of(ready_small_calls_.front());
      ready_small_calls_.pop_front();
      start_turn(state);
    } else if (CallState* const state = next_bulk_call()) {
      if (state->started + 1 == state->program.chunking.turns) bulk_calls_.pop_front();
      start_turn(*state);
    } else {
      break;
    }
  }
  if (!idle()) frames_.make_room(oldest_turn());
}

TurnScheduler::CallState* TurnScheduler::next_bulk_call() {
  if (bulk_calls_.empty()) return nullptr;
  CallState& state = state_of(bulk_calls_.front());
  if (state.is_segmented && segments_.empty()) return nullptr;
  const TurnId next{state.signature.call, state.started};
  if (next == oldest_turn()) return &state;
  if (state.waits_for != 0 || bulk_slot_waiters_ > 0 || bulk_in_use_ + state.turn_bytes > limits_.bulk_bytes)
    return nullptr;
  // If the previous turn still waits for its first frame, this one would only wait too, and hold memory.
  const auto previous = next.turn > 0 ? turns_.find({next.call, next.turn - 1}) : turns_.end();
  return previous == turns_.end() || previous->second.executor->has_run_a_step() ? &state : nullptr;
}

void TurnScheduler::start_turn(CallState& state) {
  if (spare_executors_.empty())
    spare_executors_.push_back(std::make_unique<Executor>(ports_, Lane::collective, &frames_));
  Turn turn{std::move(spare_executors_.back()), {}};
  spare_executors_.pop_back();
  turn.scratch = buffers_.take(state.program.scratch_bytes());
  const Call& buffers = state.is_segmented ? *segments_.front().first : *state.call;
  if (state.is_segmented && state.started + 1 == segments_.front().second) segments_.pop_front();
  turn.executor->begin_turn(buffers, state.program, state.signature, state.started, turn.scratch.get());
  bulk_in_use_ += state.turn_bytes;
  run(turns_.emplace(TurnId{state.signature.call, state.started++}, std::move(turn)).first);
}

void TurnScheduler::run(Turns::iterator turn) {
  const TurnId id = turn->first;
  CallState& state = state_of(id.call);
  Executor& executor = *turn->second.executor;
  if (executor.advance_turn(id == oldest_turn() ? FrameKind::turn_chunk : FrameKind::early_chunk)) {
    state.has_lent = state.has_lent || executor.has_lent();
    spare_executors_.push_back(std::move(turn->second.executor));
    turns_.erase(turn);
    if (++state.finished == state.program.chunking.turns) finish_call(state);
    return retire();
  }

  const Port& port = *executor.stalled_on();
  if (executor.has_unexpected_frame()) {
    const Signature& theirs = frames_.find(port, id)->header->signature;
    if (theirs != executor.expected())
      throw mismatch_error(ports_.rank(), executor.expected(), port.peer(), theirs);
    checker_.reject_stale_frame(port.peer(), theirs);
  }
  if (executor.awaits_frame_from(port)) return;
  slot_waiters_.insert({port.peer(), !state.is_small, id});
  if (!state.is_small) ++bulk_slot_waiters_;
}

void TurnScheduler::finish_call(CallState& state) {
  const std::uint64_t number = state.signature.call;
  reject_unread_frames(number);
  // Reclaiming also makes the links copy what other calls have lent, so do it only if it is needed.
  if (state.has_lent) {
    for (const auto& port : ports_.created(Lane::collective)) port->reclaim();
  }
  Call& call = *std::exchange(state.call, nullptr);
  if (!state.is_segmented) ports_.finish(call);
  for (CallState& later : calls_) {
    if (later.waits_for != number) continue;
    later.waits_for = find_dependency(later);
    if (later.is_small && later.waits_for == 0) ready_small_calls_.push_back(later.signature.call);
  }
}

void TurnScheduler::retire() {
  while (!idle()) {
    CallState& first = calls_.front();
    const std::size_t retired = oldest_turn().turn;
    bulk_in_use_ -= (retired - std::exchange(first.retired, retired)) * first.turn_bytes;
    if (first.call != nullptr) break;
    calls_.pop_front();
  }
  checker_.finish_up_to(idle() ? checker_.begun() : first_number() - 1);
}

TurnScheduler::Turns::const_iterator TurnScheduler::running_turn(std::uint64_t call) const {
  const auto turn = turns_.lower_bound({call});
  return turn != turns_.end() && turn->first.call == call ? turn : turns_.begin();
}

Call& TurnScheduler::running_call(std::uint64_t number) const {
  return *calls_[running_turn(number)->first.call - first_number()].call;
}

Port& TurnScheduler::stalled_on(std::uint64_t number) const {
  return *running_turn(number)->second.executor->stalled_on();
}

void TurnScheduler::for_each_call(const CallVisitor& visit) const {
  for (const CallState& state : calls_) {
    if (state.call == nullptr) continue;
    const auto turn = turns_.lower_bound({state.signature.call});
    const bool is_running = turn != turns_.end() && turn->first.call == state.signature.call;
    visit(*state.call, is_running ? turn->second.executor->awaited_peer() : -1);
  }
}

void TurnScheduler::free_unused_memory() {
  if (std::exchange(recently_used_, false) || !idle()) return;
  buffers_.trim();
  spare_executors_.clear();
}

void TurnScheduler::fail_all(const std::function<void(Call&)>& fail_call) {
  turns_.clear();
  slot_waiters_.clear();
  ready_small_calls_.clear();
  bulk_calls_.clear();
  segments_.clear();
  for (; !idle(); calls_.pop_front()) {
    const CallState& state = calls_.front();
    if (state.call != nullptr && !state.is_segmented) fail_call(*state.call);
  }
}

}  // namespace troupe
