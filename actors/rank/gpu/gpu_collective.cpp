#include "actors/rank/gpu/gpu_collective.hpp"

#include <fmt/core.h>

#include <troupe/view.hpp>

#include "actors/rank/gpu/context_peers.hpp"

namespace troupe {

std::size_t GpuCollective::max_batches(const CallArguments& call, GpuPath path, int ranks) {
  const std::size_t block_bytes = call.count * call.unit_bytes();
  if (path == GpuPath::same_context) return 1;
  if (path == GpuPath::mapped) {
    const std::size_t piece = mapped_piece_bytes(call.signature.kind, ranks);
    return 2 * std::max<std::size_t>((block_bytes + piece - 1) / piece, 1) + 1;
  }
  // The plan is not known yet. But a turn takes at most a quarter of a slot, so whole turns fill more than
  // four fifths of one, and the padding of the blocks is less than a turn.
  static_assert(ProgramCache::max_gpu_turn_bytes == GpuCall::staged_slot_bytes / 4);
  const std::size_t bytes = block_bytes * (has_one_vector(pattern_of(call.signature.kind)) ? 1 : ranks);
  const std::size_t segments =
      (bytes + ProgramCache::max_gpu_turn_bytes) / (GpuCall::staged_slot_bytes / 5 * 4) + 1;
  return segments + std::min<std::size_t>(segments, 2);
}

std::string GpuCollective::name() const { return fmt::format("a GPU collective on rank {}", ports_.rank()); }

bool GpuCollective::holds(fsm::GpuCollective::Guard guard) const {
  return guard == fsm::GpuCollective::Guard::staged ? is_staged() : segment_ + 1 < segment_count_;
}

void GpuCollective::begin(Call& call) {
  call_ = &call;
  gpu_ = call.gpu.get();
  signature_ = call.signature;
  const ProgramCache::Entry& entry = is_staged() ? begin_staged() : begin_direct();
  signature_.call = checker_.begun() + 1;
  // Write only these two fields, because the caller's thread may be reading the others.
  call.signature.call = signature_.call;
  call.signature.plan = signature_.plan;
  segment_ = scheduled_segments_ = 0;
  segment_count_ = segments_.count();
  awaited_batch_ = 0;
  uses_scheduler_ = entry.overlaps;
  machine_.fire(fsm::GpuCollective::Event::begin, *this);
  if (uses_scheduler_) {
    scheduler_->add_segmented(call, entry);
    scheduler_->begin_last();
  } else {
    checker_.begin(signature_);
  }
  ports_.begin(call);
}

const ProgramCache::Entry& GpuCollective::adopt_program(const Call& call) {
  const ProgramCache::Entry& entry = programs_.find(call);
  program_ = entry.program;
  program_storage_ = entry.storage;
  return entry;
}

const ProgramCache::Entry& GpuCollective::begin_staged() {
  const ProgramCache::Entry& entry = adopt_program(*call_);
  signature_ = entry.planned;
  const PlanLayout& layout = program_.plan->layout;
  const std::size_t turn_bytes = program_.chunking.chunk * layout.parts * program_.element_bytes;
  if (turn_bytes * layout.blocks > ProgramCache::max_gpu_turn_bytes) {
    throw Error(ErrorCode::limit,
                fmt::format("{}: items of {} bytes are too large for {} ranks in GPU memory",
                            name_of(signature_.kind), program_.element_bytes, ports_.size()));
  }
  turns_per_segment_ = gpu_->slot_bytes / (turn_bytes * layout.blocks);
  segments_ = {*call_, ports_.rank(), program_.chunking, layout.blocks, turns_per_segment_ * turn_bytes};
  for (HostCall& each : host_calls_) {
    each.assign(*call_);
    each.offsets.resize(layout.blocks);
  }
  return entry;
}

const ProgramCache::Entry& GpuCollective::begin_direct() {
  const int ranks = ports_.size();
  const bool is_one_block = has_one_vector(pattern_of(signature_.kind));
  const int blocks = is_one_block ? 1 : ranks;
  segments_ = {
      *call_,
      ports_.rank(),
      {.block = call_->count, .total = call_->count * blocks},
      blocks,
      gpu_->path == GpuPath::mapped ? mapped_piece_bytes(signature_.kind, ranks) : View::most_elements};
  sent_offers_.resize(ranks);
  received_offers_.resize(ranks);
  for (int peer = 0; peer < ranks; ++peer) {
    const int block = is_one_block ? 0 : peer;
    sent_offers_[peer] = {segments_.block(Place::input, block), segments_.block(Place::output, block),
                          segments_.count()};
  }

  const auto buffer_of = [](std::vector<GpuOffer>& offers) {
    return CallBuffer{reinterpret_cast<std::byte*>(offers.data()), offers.size() * sizeof(GpuOffer)};
  };
  host_calls_[0].assign({.signature = {.count = sizeof(GpuOffer),
                                       .plan = AlgorithmSpec(family::mesh_one_shot).id(),
                                       .kind = CallKind::all_to_all},
                         .count = sizeof(GpuOffer),
                         .input = buffer_of(sent_offers_),
                         .output = buffer_of(received_offers_)});
  return adopt_program(host_calls_[0]);
}

bool GpuCollective::awaits_frames() const {
  using enum fsm::GpuCollective::State;
  const auto state = machine_.state();
  return state == running_plan || state == offering || state == confirming;
}

Port* GpuCollective::stalled_on() const {
  if (awaits_executor()) return executor_.stalled_on();
  if (uses_scheduler_ && scheduler_->has_running_turn()) return &scheduler_->stalled_on(signature_.call);
  const int awaited = gpu_->awaited_rank;
  return awaited >= 0 ? &ports_.at(Lane::collective, awaited) : nullptr;
}

bool GpuCollective::exchange() {
  if (!uses_scheduler_) return executor_.advance();
  // The next segment starts as soon as its slots are ready, which keeps a long path full. Batch n + 1 fills
  // the input's slot for segment n, and empties the output's.
  for (std::size_t& next = scheduled_segments_; next < std::min(segment_ + 2, segment_count_) &&
                                                gpu_->job->has_run(static_cast<std::uint32_t>(next + 1));
       ++next)
    scheduler_->add_segment(stage(next), (next + 1) * turns_per_segment_);
  return scheduler_->has_finished((segment_ + 1) * turns_per_segment_);
}

bool GpuCollective::advance() {
  using enum fsm::GpuCollective::Action;
  using Event = fsm::GpuCollective::Event;
  while (awaits_frames() ? exchange() : gpu_->job->has_run(awaited_batch_)) {
    gpu_->context_peers->synchronize();
    switch (machine_.fire(awaits_frames() ? Event::peers_done : Event::gpu_done, *this)) {
      case copy_first: this->copy_first(); break;
      case run_plan: this->run_plan(); break;
      case offer: executor_.begin(host_calls_[0], program_, signature_); break;
      case confirm: this->confirm(); break;
      case compute: this->compute(); break;
      case copy_next: this->copy_next(); break;
      case copy_last: this->copy_last(); break;
      default: return true;
    }
  }
  return false;
}

void GpuCollective::fail(const Error& cause) {
  const auto action = machine_.fire(fsm::GpuCollective::Event::fail, *this);
  if (action != fsm::GpuCollective::Action::cut_off || gpu_->path != GpuPath::same_context) return;
  // A peer's kernel may be queued behind this rank's launch.
  gpu_->job->skip_launches();
  gpu_->context_peers->cut_off(cause);
}

std::byte* GpuCollective::host_slot(Place place, std::size_t segment) const {
  return gpu_->slots + ((place == Place::input ? 0 : 2) + segment % 2) * gpu_->slot_bytes;
}

cuda::Address GpuCollective::slot(Place place, std::size_t segment) const {
  if (is_staged()) return cuda::address_of(host_slot(place, segment));
  return mapped_slot(*gpu_, place, ports_.rank());
}

void GpuCollective::copy_first() {
  if (gpu_->path == GpuPath::same_context) return;
  segments_.copy_in(0, slot(Place::input, 0));
  awaited_batch_ = gpu_->post();
  if (!is_staged() || segment_count_ == 1) return;
  segments_.copy_in(1, slot(Place::input, 1));
  gpu_->post();
}

const Call& GpuCollective::stage(std::size_t segment) {
  HostCall& staged = host_calls_[segment % 2];
  const std::size_t piece = segments_.piece_bytes() / program_.element_bytes;
  for (std::size_t block = 0; block < staged.offsets.size(); ++block)
    staged.offsets[block] = (block - segment) * piece;
  const auto point = [&](CallBuffer& buffer, Place place) {
    if (signature_.kind == CallKind::broadcast)
      place = ports_.rank() == signature_.root() ? Place::input : Place::output;
    buffer = {host_slot(place, segment), gpu_->slot_bytes, buffer.counts, staged.offsets.data()};
  };
  point(staged.input, Place::input);
  point(staged.output, Place::output);
  return staged;
}

void GpuCollective::run_plan() {
  if (uses_scheduler_) return;
  executor_.begin_turns(stage(segment_), program_, signature_, segment_ * turns_per_segment_,
                        turns_per_segment_);
}

void GpuCollective::compute() {
  const DirectSteps steps(*call_, ports_.rank(), segments_, received_offers_, segment_);
  if (has_local_counts(signature_.kind)) steps.check_counts();
  segment_count_ = std::ranges::max(received_offers_, {}, &GpuOffer::segments).segments;
  steps.add();
  awaited_batch_ =
      gpu_->path == GpuPath::same_context ? gpu_->context_peers->post(ports_.rank(), *gpu_) : gpu_->post();
}

void GpuCollective::confirm() {
  // A peer that has failed may have cancelled this rank's batch.
  if (gpu_->path == GpuPath::same_context) gpu_->context_peers->throw_if_cut_off();
  executor_.begin(host_calls_[0], program_, signature_);
}

void GpuCollective::copy_next() {
  // A link may still be sending from the slot that is about to be filled again.
  for (const auto& port : ports_.created(Lane::collective)) port->reclaim();
  const std::uint32_t earlier_batch = gpu_->last_batch();
  const std::size_t later = segment_ + (is_staged() ? 2 : 1);
  segments_.copy_out(segment_, slot(Place::output, segment_));
  segments_.copy_in(later, slot(Place::input, later));
  gpu_->post();
  // With two slots each way, the next segment does not need the batch that was just posted.
  awaited_batch_ = is_staged() ? earlier_batch : gpu_->last_batch();
  ++segment_;
}

void GpuCollective::copy_last() {
  if (gpu_->path != GpuPath::same_context) segments_.copy_out(segment_, slot(Place::output, segment_));
  awaited_batch_ = gpu_->post();
  gpu_->leave_job();
}

}  // namespace troupe
