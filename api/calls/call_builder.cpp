#include "api/calls/call_builder.hpp"

#include <fmt/core.h>

#include <numeric>

#include "messages/hash.hpp"

namespace troupe::detail {
namespace {

std::uintptr_t address_of(ConstView view) { return reinterpret_cast<std::uintptr_t>(view.data()); }

// Hashes a call's counts into one number, so that ranks can check that they passed the same counts.
std::uint64_t digest(const std::vector<std::size_t>& counts) {
  return std::accumulate(counts.begin(), counts.end(), std::uint64_t{1}, hash_combine);
}

bool any_overlap(const std::size_t* counts, const std::size_t* offsets, std::size_t parts) {
  std::vector<std::pair<std::size_t, std::size_t>> spans;
  for (std::size_t i = 0; i < parts; ++i) {
    if (counts[i] > 0) spans.emplace_back(offsets[i], offsets[i] + counts[i]);
  }
  std::ranges::sort(spans);
  return std::ranges::adjacent_find(spans, [](auto one, auto next) { return next.first < one.second; }) !=
         spans.end();
}

}  // namespace

void CallBuilder::apply(const CallOptions& options) {
  if (options.timeout) {
    if (!(*options.timeout >= Seconds::zero())) {
      throw_invalid("the timeout is {} s, but must not be negative", options.timeout->count());
    }
    operation_->timeout = *options.timeout;
    operation_->timeout_is_argument = true;
  }
  const CallKind kind = operation_->signature.kind;
  if (kind != CallKind::barrier) type_name(options.type_name);
  if (options.algorithm.empty()) return;
  if (!is_collective(kind)) throw_invalid("only a collective has an algorithm");
  operation_->signature.plan =
      find_algorithm_spec(options.algorithm, pattern_of(kind), member_.group().strict).id();
}

void CallBuilder::check_view(ConstView view, const char* name) {
  const std::size_t element = size_of(view.type());
  if (element == 0) throw_invalid("{} has no known type ({})", name, static_cast<int>(view.type()));
  if (view.space() != MemorySpace::host) throw_invalid("{} is not in host memory", name);
  DataType& type = operation_->signature.type;
  if (view.count() == 0) {
    if (!typed_ && type == DataType::byte) type = view.type();
    return;
  }
  if (view.data() == nullptr) throw_invalid("{} is null, but has {} elements", name, view.count());
  if (view.count() == View::most_elements) throw_invalid("{} has more elements than any memory holds", name);
  if ((address_of(view) & (element - 1)) != 0) {
    throw_invalid("{} is not aligned to its {}-byte elements", name, element);
  }
  if (typed_ && type != view.type()) {
    throw_invalid("{} holds {}, but in holds {}", name, name_of(view.type()), name_of(type));
  }
  type = view.type();
  typed_ = true;
}

void CallBuilder::input(ConstView in, bool own_part_only, const char* name) {
  check_view(in, name);
  // The cast is safe, because no algorithm writes through its input.
  operation_->input.data = static_cast<std::byte*>(const_cast<void*>(in.data()));
  operation_->input.bytes = in.bytes();
  operation_->input.single = own_part_only;
}

void CallBuilder::output(View out, bool own_part_only, const char* name) {
  check_view(out, name);
  operation_->output.data = static_cast<std::byte*>(out.data());
  operation_->output.bytes = out.bytes();
  operation_->output.single = own_part_only;
}

void CallBuilder::op(ReduceOp op) {
  const DataType type = operation_->signature.type;
  if (!kernels::applies(op, type)) {
    throw_invalid("op is {}, which does not apply to {}", name_of(op), name_of(type));
  }
  operation_->signature.op = op;
}

void CallBuilder::check_rank(int rank, const char* name) const {
  if (rank < 0 || rank >= member_.group().size()) {
    throw_invalid("{} is {}, but the ranks are 0 to {}", name, rank, ranks() - 1);
  }
}

bool CallBuilder::root(int root) {
  check_rank(root, "root");
  operation_->signature.root_or_tag = root;
  return root == rank();
}

void CallBuilder::peer(int peer, const char* name) {
  if (peer != any_source || operation_->signature.kind != CallKind::recv) check_rank(peer, name);
  operation_->peer = peer;
}

void CallBuilder::use_own_continuation_queue() {
  operation_->own_continuations = std::make_shared<ContinuationQueue>();
  operation_->own_continuations->retire();
}

void CallBuilder::tag(int tag) {
  if (tag < 0) throw_invalid("tag is {}, but must not be negative", tag);
  operation_->signature.root_or_tag = tag;
}

void CallBuilder::require_count(ConstView view, const char* name, std::size_t parts,
                                const char* reference) const {
  std::size_t wanted = 0;
  if (!__builtin_mul_overflow(operation_->count, parts, &wanted) && view.count() == wanted) return;
  if (parts == 1) {
    throw_invalid("{} has {} elements, but must have as many as {}, which has {}", name, view.count(),
                  reference, operation_->count);
  }
  throw_invalid("{} has {} elements, but must have {} times as many as {}, which has {}", name, view.count(),
                parts, reference, operation_->count);
}

std::pair<std::size_t, std::size_t> CallBuilder::partition(Place place, ConstView whole,
                                                           const Partition& parts) {
  const bool of_input = place == Place::input;
  const char* const name = of_input ? "in" : "out";
  if (parts.counts.size() != ranks() || (!parts.offsets.empty() && parts.offsets.size() != ranks())) {
    throw_invalid("{}_parts has {} counts and {} offsets, but there are {} ranks", name, parts.counts.size(),
                  parts.offsets.size(), ranks());
  }
  operation_->parts.resize(4 * ranks());
  std::size_t* const counts = operation_->parts.data() + (of_input ? 0 : 2 * ranks());
  std::size_t* const offsets = counts + ranks();
  for (std::size_t i = 0, end = 0; i < ranks(); ++i) {
    counts[i] = parts.counts[i];
    offsets[i] = parts.offsets.empty() ? end : parts.offsets[i];
    if (counts[i] > 0 && (counts[i] > whole.count() || offsets[i] > whole.count() - counts[i])) {
      throw_invalid("{0}_parts gives rank {1} {2} elements from offset {3}, but {0} has only {4}", name, i,
                    counts[i], offsets[i], whole.count());
    }
    end = offsets[i] + counts[i];
    operation_->count = std::max(operation_->count, counts[i]);
  }

  Buffer& buffer = of_input ? operation_->input : operation_->output;
  buffer.counts = counts;
  buffer.offsets = offsets;
  if (!of_input && !parts.offsets.empty()) require_disjoint(place);
  if (operation_->signature.kind != CallKind::all_to_allv) operation_->signature.count = digest(parts.counts);
  return {offsets[rank()], counts[rank()]};
}

void CallBuilder::require_disjoint(Place place) const {
  const Buffer& buffer = place == Place::input ? operation_->input : operation_->output;
  if (!any_overlap(buffer.counts, buffer.offsets, ranks())) return;
  if (place == Place::input) throw_invalid("in_parts overlap, so the call cannot work in place");
  throw_invalid("out_parts overlap");
}

void CallBuilder::require_disjoint_or_in_place(ConstView part, ConstView whole, std::size_t offset) const {
  const std::uintptr_t start = address_of(part);
  const std::uintptr_t base = address_of(whole);
  if (start >= base + whole.bytes() || base >= start + part.bytes() || part.count() == 0 ||
      whole.count() == 0)
    return;
  if (start != base + offset * size_of(whole.type())) {
    throw_invalid("in and out overlap, but are not laid out for the call to work in place");
  }
}

}  // namespace troupe::detail
