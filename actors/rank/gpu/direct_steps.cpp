#include "actors/rank/gpu/direct_steps.hpp"

#include <numeric>

namespace troupe {
namespace {

// Slices that start at such a multiple keep the alignment of their buffers, and share no cache line.
constexpr std::size_t slice_alignment = 256;

std::vector<int> ranks_between(int first, int end) {
  std::vector<int> ranks(end - first);
  std::iota(ranks.begin(), ranks.end(), first);
  return ranks;
}

cuda::StepHeader header_of(const Call& call, cuda::Action action, std::size_t bytes) {
  return {bytes, action, call.signature.type, call.signature.op, 0, 0, 0};
}

}  // namespace

bool has_gpu_kernel(const CallArguments& call) {
  const bool needs_wide_total = call.signature.op == ReduceOp::avg && size_of(call.signature.type) == 8;
  return !call.reduces_items && !needs_wide_total;
}

std::size_t mapped_piece_bytes(CallKind kind, int ranks) {
  const int blocks = has_one_vector(pattern_of(kind)) ? 1 : ranks;
  return GpuCall::mapped_slot_bytes / blocks / slice_alignment * slice_alignment;
}

cuda::Address mapped_slot(const GpuCall& call, Place place, int owner) {
  return call.mapped_buffers[owner] + (place == Place::input ? 0 : GpuCall::mapped_slot_bytes);
}

DirectSteps::DirectSteps(const Call& call, int rank, const Segments& segments,
                         std::span<const GpuOffer> offers, std::size_t segment)
    : call_(call),
      pattern_(with_equal_counts(pattern_of(call.signature.kind))),
      rank_(rank),
      ranks_(static_cast<int>(offers.size())),
      segments_(segments),
      offers_(offers),
      segment_(segment),
      block_(has_one_vector(pattern_) ? 0 : rank) {}

void DirectSteps::check_counts() const {
  const auto require_equal = [&](int peer, const GpuRange& mine, const GpuRange& theirs) {
    if (mine.bytes == theirs.bytes) return;
    const auto with_count = [&](const GpuRange& range) {
      Signature signature = call_.signature;
      signature.count = range.bytes / size_of(signature.type);
      return signature;
    };
    throw mismatch_error(rank_, with_count(mine), peer, with_count(theirs));
  };
  const int root = call_.signature.root();
  if (pattern_ == Pattern::gather) require_equal(root, offers_[rank_].input, offers_[root].output);
  if (pattern_ == Pattern::scatter) require_equal(root, offers_[rank_].output, offers_[root].input);
  if (pattern_ != Pattern::all_to_all) return;
  for (int peer = 0; peer < ranks_; ++peer) {
    require_equal(peer, segments_.block(Place::output, peer), offers_[peer].input);
    require_equal(peer, segments_.block(Place::input, peer), offers_[peer].output);
  }
}

void DirectSteps::add() const {
  using cuda::Action;
  const int root = call_.signature.root();
  const std::vector<int> all = ranks_between(0, ranks_);
  std::vector<int> all_but_root = all;
  std::erase(all_but_root, root);
  switch (pattern_) {
    case Pattern::broadcast: return add_step(Action::copy, {root}, all_but_root);
    case Pattern::all_reduce: return add_step(Action::reduce, all, all);
    case Pattern::reduce: return add_step(Action::reduce, all, {root});
    case Pattern::scan: return add_step(Action::scan, all, all);
    case Pattern::exclusive_scan:
      return add_step(Action::scan, ranks_between(0, ranks_ - 1), ranks_between(1, ranks_));
    case Pattern::all_gather: return add_step(Action::copy, {rank_}, all);
    case Pattern::gather: return add_step(Action::copy, {rank_}, {root});
    case Pattern::reduce_scatter: return add_step(Action::reduce, all, {rank_});
    case Pattern::scatter: return add_step(Action::copy, {root}, {rank_});
    case Pattern::all_to_all: return add_all_to_all();
    default: return;
  }
}

cuda::Operand DirectSteps::offered(Place place, int owner) const {
  if (call_.gpu->path == GpuPath::mapped)
    return segments_.in_slot(mapped_slot(*call_.gpu, place, owner), block_);
  return (place == Place::input ? offers_[owner].input : offers_[owner].output).start;
}

GpuRange DirectSteps::own(Place place, int block) const {
  GpuRange piece = segments_.piece(place, block, segment_);
  if (call_.gpu->path == GpuPath::mapped)
    piece.start = segments_.in_slot(mapped_slot(*call_.gpu, place, rank_), block);
  return piece;
}

void DirectSteps::add_step(cuda::Action action, const std::vector<int>& from,
                           const std::vector<int>& to) const {
  // A rank may have only an input or only an output.
  GpuRange share{.bytes = std::max(own(Place::input, block_).bytes, own(Place::output, block_).bytes)};
  if (has_one_vector(pattern_)) {
    const std::size_t slice = share_of(share.bytes, ranks_, slice_alignment);
    share = share.slice(rank_ * slice, slice);
  }
  const auto operands = [&](Place place, const std::vector<int>& owners) {
    std::vector<cuda::Operand> found;
    found.reserve(owners.size());
    for (const int owner : owners) found.push_back(offered(place, owner).plus(share.start.offset));
    return found;
  };
  call_.gpu->job->add(header_of(call_, action, share.bytes), operands(Place::input, from),
                      operands(Place::output, to));
}

void DirectSteps::add_all_to_all() const {
  cuda::StreamJob& job = *call_.gpu->job;
  for (int peer = 0; peer < ranks_; ++peer) {
    const GpuRange sent = own(Place::input, peer);
    const GpuRange received = own(Place::output, peer);
    const cuda::Operand their_input = offered(Place::input, peer);
    const cuda::Operand their_output = offered(Place::output, peer);
    if (peer == rank_ || call_.gpu->path == GpuPath::mapped || sent.bytes != received.bytes) {
      job.add_copy(their_input, received.start, received.bytes);
      continue;
    }
    // Parts of equal size may be exchanged in place, so one thread must read both before it writes either.
    // Each rank of the pair swaps one half.
    const std::size_t half = share_of(sent.bytes, 2, slice_alignment);
    const std::size_t skipped = rank_ < peer ? 0 : half;
    job.add(header_of(call_, cuda::Action::swap, sent.slice(skipped, half).bytes),
            std::array{their_input.plus(skipped), sent.start.plus(skipped)},
            std::array{received.start.plus(skipped), their_output.plus(skipped)});
  }
}

}  // namespace troupe
