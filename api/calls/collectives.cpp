// The public collectives. Each function checks how its buffers relate, and starts the call. The common ones
// have all their callees inlined (gnu::flatten), since a small call spends much of its time here.
#include "api/calls/call_builder.hpp"

namespace troupe {
namespace {

using detail::CallBuilder;

constexpr bool own_part = true;

void add_output_like_input(CallBuilder& call, ConstView in, View out) {
  call.output(out);
  call.require_count(out, "out", 1, "in");
  call.require_disjoint_or_in_place(in, out, 0);
}

void add_gathered_output(CallBuilder& call, ConstView in, View out) {
  call.output(out);
  call.require_count(out, "out", call.ranks(), "in");
  call.require_disjoint_or_in_place(in, out, in.count() * call.rank());
}

void check_scattered_input(CallBuilder& call, ConstView in, View out) {
  call.require_count(in, "in", call.ranks(), "out");
  call.require_disjoint_or_in_place(out, in, out.count() * call.rank());
}

void require_own_part(const CallBuilder& call, ConstView part, const char* name, std::size_t count) {
  if (part.count() == count) return;
  call.throw_invalid("{} has {} elements, but this rank's part has {}", name, part.count(), count);
}

CallBuilder prepare_all_reduce(const std::shared_ptr<detail::Member>& member, ConstView in, View out,
                               ReduceOp op, const CallOptions& options) {
  CallBuilder call(member, CallKind::all_reduce, options);
  call.input(in);
  call.count(in.count());
  add_output_like_input(call, in, out);
  call.op(op);
  return call;
}

CallBuilder prepare_all_gather(const std::shared_ptr<detail::Member>& member, ConstView in, View out,
                               const CallOptions& options) {
  CallBuilder call(member, CallKind::all_gather, options);
  call.input(in, own_part);
  call.count(in.count());
  add_gathered_output(call, in, out);
  return call;
}

CallBuilder prepare_reduce_scatter(const std::shared_ptr<detail::Member>& member, ConstView in, View out,
                                   ReduceOp op, const CallOptions& options) {
  CallBuilder call(member, CallKind::reduce_scatter, options);
  call.input(in);
  call.output(out, own_part);
  call.count(out.count());
  check_scattered_input(call, in, out);
  call.op(op);
  return call;
}

}  // namespace

[[gnu::flatten]] Future<void> Communicator::barrier(const CallOptions& options) {
  return CallBuilder(member(), CallKind::barrier, options).start();
}

[[gnu::flatten]] Future<void> Communicator::broadcast(View buffer, int root, const CallOptions& options) {
  CallBuilder call(member(), CallKind::broadcast, options);
  call.root(root);
  call.input(buffer, false, "buffer");
  call.output(buffer, false, "buffer");
  call.count(buffer.count());
  return call.start();
}

[[gnu::flatten]] Future<void> Communicator::all_reduce(ConstView in, View out, ReduceOp op,
                                                       const CallOptions& options) {
  return prepare_all_reduce(member(), in, out, op, options).start();
}

Tiles Communicator::all_reduce_in_tiles(ConstView in, View out, ReduceOp op, std::size_t tile,
                                        const CallOptions& options) {
  return Tiles(prepare_all_reduce(member(), in, out, op, options).launch_in_tiles(tile));
}

[[gnu::flatten]] Future<void> Communicator::reduce(ConstView in, View out, ReduceOp op, int root,
                                                   const CallOptions& options) {
  CallBuilder call(member(), CallKind::reduce, options);
  call.input(in);
  call.count(in.count());
  if (call.root(root)) add_output_like_input(call, in, out);
  call.op(op);
  return call.start();
}

[[gnu::flatten]] Future<void> Communicator::all_gather(ConstView in, View out, const CallOptions& options) {
  return prepare_all_gather(member(), in, out, options).start();
}

Tiles Communicator::all_gather_in_tiles(ConstView in, View out, std::size_t tile,
                                        const CallOptions& options) {
  return Tiles(prepare_all_gather(member(), in, out, options).launch_in_tiles(tile));
}

Future<void> Communicator::all_gatherv(ConstView in, View out, const Partition& out_parts,
                                       const CallOptions& options) {
  CallBuilder call(member(), CallKind::all_gatherv, options);
  call.input(in, own_part);
  call.output(out);
  const auto [offset, count] = call.partition(Place::output, out, out_parts);
  require_own_part(call, in, "in", count);
  call.require_disjoint_or_in_place(in, out, offset);
  return call.start();
}

Future<void> Communicator::gather(ConstView in, View out, int root, const CallOptions& options) {
  CallBuilder call(member(), CallKind::gather, options);
  call.input(in, own_part);
  call.count(in.count());
  if (call.root(root)) add_gathered_output(call, in, out);
  return call.start();
}

[[gnu::flatten]] Future<void> Communicator::reduce_scatter(ConstView in, View out, ReduceOp op,
                                                           const CallOptions& options) {
  return prepare_reduce_scatter(member(), in, out, op, options).start();
}

Tiles Communicator::reduce_scatter_in_tiles(ConstView in, View out, ReduceOp op, std::size_t tile,
                                            const CallOptions& options) {
  return Tiles(prepare_reduce_scatter(member(), in, out, op, options).launch_in_tiles(tile));
}

Future<void> Communicator::reduce_scatterv(ConstView in, const Partition& in_parts, View out, ReduceOp op,
                                           const CallOptions& options) {
  CallBuilder call(member(), CallKind::reduce_scatterv, options);
  call.input(in);
  call.output(out, own_part);
  const auto [offset, count] = call.partition(Place::input, in, in_parts);
  require_own_part(call, out, "out", count);
  call.require_disjoint_or_in_place(out, in, offset);
  const bool in_place =
      count > 0 && out.data() == static_cast<const std::byte*>(in.data()) + offset * size_of(in.type());
  if (in_place && !in_parts.offsets.empty()) call.require_disjoint(Place::input);
  call.op(op);
  return call.start();
}

Future<void> Communicator::scatter(ConstView in, View out, int root, const CallOptions& options) {
  CallBuilder call(member(), CallKind::scatter, options);
  const bool is_root = call.root(root);
  if (is_root) call.input(in);
  call.output(out, own_part);
  call.count(out.count());
  if (is_root) check_scattered_input(call, in, out);
  return call.start();
}

[[gnu::flatten]] Future<void> Communicator::all_to_all(ConstView in, View out, const CallOptions& options) {
  CallBuilder call(member(), CallKind::all_to_all, options);
  call.input(in);
  call.count(in.count());
  add_output_like_input(call, in, out);
  if (in.count() % call.ranks() != 0) {
    call.throw_invalid("in has {} elements, which {} ranks cannot share equally", in.count(), call.ranks());
  }
  call.count(in.count() / call.ranks());
  return call.start();
}

Future<void> Communicator::all_to_allv(ConstView in, const Partition& in_parts, View out,
                                       const Partition& out_parts, const CallOptions& options) {
  CallBuilder call(member(), CallKind::all_to_allv, options);
  call.input(in);
  call.output(out);
  const std::size_t sent = call.partition(Place::input, in, in_parts).second;
  const std::size_t expected = call.partition(Place::output, out, out_parts).second;
  if (sent != expected) {
    call.throw_invalid("in_parts gives this rank {} elements, but out_parts expects {}", sent, expected);
  }
  call.require_disjoint_or_in_place(in, out, 0);
  const std::vector<std::size_t>& parts = call.operation().parts;
  const auto middle = parts.begin() + std::ssize(parts) / 2;
  if (in.data() == out.data() && in.count() > 0 && out.count() > 0 &&
      !std::equal(parts.begin(), middle, middle)) {
    call.throw_invalid("in and out are one buffer, so in_parts and out_parts must be the same");
  }
  return call.start();
}

}  // namespace troupe
