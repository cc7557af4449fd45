#include "api/calls/call_builder.hpp"

#include <fmt/core.h>

#include <numeric>

#include "api/calls/item_rules.hpp"
#include "messages/hash.hpp"
#include "platform/kernels/strided_layout.hpp"

namespace troupe::detail {
namespace {

std::uintptr_t address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }
MemoryRegion region_of(const CallBuffer& buffer) { return {buffer.data, buffer.bytes, buffer.layout}; }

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

CallBuilder::Storage& CallBuilder::storage() {
  if (storage_ == nullptr) {
    auto storage = std::make_shared<Storage>();
    storage_ = storage.get();
    operation_->keep_alive = std::move(storage);
  }
  return *storage_;
}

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
  if (options.stream) {
    use_gpu();
    operation_->stream = *options.stream;
  }
  if (options.algorithm.empty()) return;
  if (!is_collective(kind)) throw_invalid("only a collective has an algorithm");
  operation_->signature.plan =
      find_algorithm_spec(options.algorithm, pattern_of(kind), member_.group().strict).id();
}

void CallBuilder::use_gpu() {
  const CallKind kind = operation_->signature.kind;
  if (kind >= CallKind::split && kind != CallKind::send && kind != CallKind::recv)
    throw_invalid("only collectives, sends and receives take GPU memory or a stream");
  operation_->is_on_gpu = true;
  if (is_collective(kind)) operation_->signature.tiling = Tiling::gpu_segments;
}

template <class Void>
void CallBuilder::set_buffer(CallBuffer& target, const BasicBuffer<Void>& buffer, const char* name) {
  const std::size_t element = buffer.plain_element_bytes();
  const std::size_t count = buffer.count();
  const DataType type = buffer.type();
  // The cast is safe, because no algorithm writes through its input.
  auto* const data = const_cast<std::byte*>(static_cast<const std::byte*>(buffer.data()));
  target.data = data;
  target.bytes = count * element;
  // If `element` is 0, no address counts as aligned.
  const bool is_valid =
      count - 1 < View::most_elements - 1 && data != nullptr && (address_of(data) & (element - 1)) == 0;
  if (!is_valid || has_items_ || (typed_ && type != item_.element)) [[unlikely]]
    return check_buffer(target, buffer, name);
  operation_->signature.type = item_.element = type;
  typed_ = true;
}

void CallBuilder::check_buffer(CallBuffer& target, const ConstBuffer& buffer, const char* name) {
  const ItemType& item = buffer.item_type();
  const std::size_t element = size_of(item.element);
  if (!is_valid(item)) throw_invalid("{} has no known type ({})", name, static_cast<int>(item.element));
  if (buffer.space() > MemorySpace::cuda) throw_invalid("{} is in no known memory space", name);
  if (buffer.space() == MemorySpace::cuda) use_gpu();
  if (buffer.count() == 0) {
    if (!typed_ && item_ == ItemType()) set_item_type(item);
    return;
  }
  if (buffer.data() == nullptr) throw_invalid("{} is null, but has {} elements", name, buffer.count());
  if (buffer.count() >= View::most_elements / item.width)
    throw_invalid("{} has more elements than any memory holds", name);
  if (!buffer.layout() && (address_of(buffer.data()) & (element - 1)) != 0)
    throw_invalid("{} is not aligned to its {}-byte elements", name, element);
  if (typed_ && item != item_)
    throw_invalid("{} holds {}, but in holds {}", name, describe_items(item), describe_items(item_));
  set_item_type(item);
  typed_ = true;
  target.bytes = buffer.bytes();
  if (!buffer.layout()) return;
  const bool is_output = &target == &operation_->output;
  if (is_output && !buffer.layout()->has_distinct_items())
    throw_invalid("{} has strides that may make its items overlap, so it cannot be written", name);
  target.layout = (storage().layouts.at(is_output ? 1 : 0) = buffer.layout()).get();
}

void CallBuilder::set_item_type(const ItemType& item) {
  item_ = item;
  has_items_ = item != ItemType{item.element};
  operation_->signature.type = item.element;
  operation_->width = item.width;
  if (!has_type_name_) operation_->signature.label = label_of(item);
}

void CallBuilder::input(const ConstBuffer& in, bool own_part_only, const char* name) {
  set_buffer(operation_->input, in, name);
  operation_->input.single = own_part_only;
}

void CallBuilder::output(const Buffer& out, bool own_part_only, const char* name) {
  set_buffer(operation_->output, out, name);
  operation_->output.single = own_part_only;
}

void CallBuilder::broadcast_buffer(const Buffer& buffer, bool is_root) {
  set_buffer(is_root ? operation_->input : operation_->output, buffer, "buffer");
  is_root ? operation_->output = operation_->input : operation_->input = operation_->output;
}

void CallBuilder::op(const Operator& op) {
  operation_->signature.op = op.built_in();
  if (op.user() || has_items_ || !kernels::applies(op.built_in(), item_.element)) [[unlikely]]
    check_op(op);
}

void CallBuilder::check_op(const Operator& op) {
  if (const std::optional<std::string> problem = operator_problem(op, item_, "in"))
    throw_invalid("{}", *problem);
  if (const std::shared_ptr<const UserOperator>& user = op.user()) {
    operation_->signature.op = user->is_commutative ? user_commutative_op : user_ordered_op;
    // A forced algorithm was checked before the operator was known.
    if (const Signature& call = operation_->signature; call.plan != 0 && !user->is_commutative)
      find_algorithm_spec(AlgorithmSpec(call.plan).name(), pattern_of(call.kind), member_.group().strict,
                          true);
    operation_->user_operator = (storage().user_operator = user).get();
  }
  if (!needs_whole_items(op, item_)) return;
  operation_->reduces_items = true;
  operation_->count /= item_.width;
  if (storage_ == nullptr) return;
  for (std::size_t& part : storage_->parts) part /= item_.width;
}

void CallBuilder::check_rank(int rank, const char* name) const {
  if (rank < 0 || rank >= member_.size()) {
    throw_invalid("{} is {}, but the ranks are 0 to {}", name, rank, ranks() - 1);
  }
}

bool CallBuilder::root(int root) {
  check_rank(root, "root");
  operation_->signature.root_or_tag = root;
  return root == rank();
}

void CallBuilder::peer(int peer, const char* name) {
  check_rank(peer, name);
  operation_->peer = peer;
}

void CallBuilder::tag(int tag) {
  if (tag < 0) throw_invalid("tag is {}, but must not be negative", tag);
  operation_->signature.root_or_tag = tag;
}

void CallBuilder::match(int source, int tag) {
  if (source != any_source) check_rank(source, "source");
  if (tag < any_tag) throw_invalid("tag is {}, but must be 0 or more, or any_tag", tag);
  operation_->peer = source;
  operation_->signature.root_or_tag = tag;
}

void CallBuilder::use_own_continuation_queue() {
  operation_->own_continuations = std::make_shared<ContinuationQueue>();
  operation_->own_continuations->retire();
}

void CallBuilder::require_count(const char* name, std::size_t count, std::size_t parts, const char* reference,
                                std::size_t reference_count) const {
  std::size_t wanted = 0;
  if (!__builtin_mul_overflow(reference_count, parts, &wanted) && count == wanted) return;
  if (parts == 1) {
    throw_invalid("{} has {} elements, but must have as many as {}, which has {}", name, count, reference,
                  reference_count);
  }
  throw_invalid("{} has {} elements, but must have {} times as many as {}, which has {}", name, count, parts,
                reference, reference_count);
}

std::pair<std::size_t, std::size_t> CallBuilder::partition(Place place, std::size_t items,
                                                           const Partition& parts) {
  const bool of_input = place == Place::input;
  const char* const name = of_input ? "in" : "out";
  if (parts.counts.size() != ranks() || (!parts.offsets.empty() && parts.offsets.size() != ranks())) {
    throw_invalid("{}_parts has {} counts and {} offsets, but there are {} ranks", name, parts.counts.size(),
                  parts.offsets.size(), ranks());
  }
  const auto [counts, offsets] = add_parts(place);
  for (std::size_t i = 0, end = 0; i < ranks(); ++i) {
    const std::size_t count = parts.counts[i];
    const std::size_t offset = parts.offsets.empty() ? end : parts.offsets[i];
    if (count > 0 && (count > items || offset > items - count)) {
      throw_invalid("{0}_parts gives rank {1} {2} elements from offset {3}, but {0} has only {4}", name, i,
                    count, offset, items);
    }
    end = offset + count;
    counts[i] = count * item_.width;
    offsets[i] = offset * item_.width;
    operation_->count = std::max(operation_->count, counts[i]);
  }

  if (!of_input && !parts.offsets.empty()) require_disjoint(place);
  // Ranks check that they passed the same counts by comparing a hash of them.
  if (!has_local_counts(operation_->signature.kind))
    operation_->signature.count = std::accumulate(counts, counts + ranks(), std::uint64_t{1}, hash_combine);
  return {offsets[rank()] / item_.width, parts.counts[rank()]};
}

void CallBuilder::own_part_only(Place place, std::size_t items) {
  operation_->count = add_parts(place).first[rank()] = items * item_.width;
}

std::pair<std::size_t*, std::size_t*> CallBuilder::add_parts(Place place) {
  std::vector<std::size_t>& parts = storage().parts;
  parts.resize(4 * ranks());
  std::size_t* const counts = parts.data() + (place == Place::input ? 0 : 2 * ranks());
  CallBuffer& buffer = place == Place::input ? operation_->input : operation_->output;
  buffer.counts = counts;
  buffer.offsets = counts + ranks();
  return {counts, counts + ranks()};
}

void CallBuilder::require_disjoint(Place place) const {
  const CallBuffer& buffer = place == Place::input ? operation_->input : operation_->output;
  if (!any_overlap(buffer.counts, buffer.offsets, ranks())) return;
  if (place == Place::input) throw_invalid("in_parts overlap, so the call cannot work in place");
  throw_invalid("out_parts overlap");
}

bool CallBuilder::require_disjoint_or_in_place(Place part_place, std::size_t offset) const {
  const CallBuffer& part = part_place == Place::input ? operation_->input : operation_->output;
  const CallBuffer& whole = part_place == Place::input ? operation_->output : operation_->input;
  if (part.layout != nullptr || whole.layout != nullptr) [[unlikely]]
    return check_strided_overlap(part, whole, offset);
  const std::uintptr_t start = address_of(part.data);
  const std::uintptr_t base = address_of(whole.data);
  if (start >= base + whole.bytes || base >= start + part.bytes || part.bytes == 0 || whole.bytes == 0)
    return false;
  if (start != base + offset * item_.bytes())
    throw_invalid("in and out overlap, but are not laid out for the call to work in place");
  return true;
}

bool CallBuilder::check_strided_overlap(const CallBuffer& part, const CallBuffer& whole,
                                        std::size_t offset) const {
  if (!may_overlap(region_of(part), region_of(whole))) return false;
  if (!is_part_of(region_of(part), region_of(whole), offset * item_.bytes()))
    throw_invalid("in and out may overlap, but are not laid out for the call to work in place");
  return true;
}

}  // namespace troupe::detail
