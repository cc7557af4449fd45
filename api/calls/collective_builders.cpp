#include "api/calls/collective_builders.hpp"

namespace troupe::detail {
namespace {

constexpr bool own_part = true;

void add_output_like_input(CallBuilder& call, const ConstBuffer& in, const Buffer& out) {
  call.output(out);
  call.require_count("out", out.count(), 1, "in", in.count());
  call.require_disjoint_or_in_place(Place::input, 0);
}

void add_gathered_output(CallBuilder& call, const ConstBuffer& in, const Buffer& out) {
  call.output(out);
  call.require_count("out", out.count(), call.ranks(), "in", in.count());
  call.require_disjoint_or_in_place(Place::input, in.count() * call.rank());
}

void check_scattered_input(CallBuilder& call, const ConstBuffer& in, const Buffer& out) {
  call.require_count("in", in.count(), call.ranks(), "out", out.count());
  call.require_disjoint_or_in_place(Place::output, out.count() * call.rank());
}

void require_own_part(const CallBuilder& call, const char* name, std::size_t count, std::size_t own_count) {
  if (count == own_count) return;
  call.throw_invalid("{} has {} elements, but this rank's part has {}", name, count, own_count);
}

void add_partitioned_output(CallBuilder& call, const ConstBuffer& in, const Buffer& out,
                            const Partition& parts) {
  call.output(out);
  const auto [offset, count] = call.partition(Place::output, out.count(), parts);
  require_own_part(call, "in", in.count(), count);
  call.require_disjoint_or_in_place(Place::input, offset);
}

// Returns true if the call works in place.
bool partition_input(CallBuilder& call, const ConstBuffer& in, const Partition& parts, const Buffer& out) {
  const auto [offset, count] = call.partition(Place::input, in.count(), parts);
  require_own_part(call, "out", out.count(), count);
  return call.require_disjoint_or_in_place(Place::output, offset);
}

}  // namespace

CallBuilder build_broadcast(const MemberPtr& member, const Buffer& buffer, int root,
                            const CallOptions& options) {
  CallBuilder call(member, CallKind::broadcast, options);
  call.broadcast_buffer(buffer, call.root(root));
  call.count(buffer.count());
  return call;
}

CallBuilder build_all_reduce(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                             const Operator& op, const CallOptions& options) {
  CallBuilder call(member, CallKind::all_reduce, options);
  call.input(in);
  add_output_like_input(call, in, out);
  call.count(in.count());
  call.op(op);
  return call;
}

CallBuilder build_reduce(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                         const Operator& op, int root, const CallOptions& options) {
  CallBuilder call(member, CallKind::reduce, options);
  call.input(in);
  if (call.root(root)) add_output_like_input(call, in, out);
  call.count(in.count());
  call.op(op);
  return call;
}

CallBuilder build_scan(const MemberPtr& member, CallKind kind, const ConstBuffer& in, const Buffer& out,
                       const Operator& op, const CallOptions& options) {
  CallBuilder call(member, kind, options);
  call.input(in);
  add_output_like_input(call, in, out);
  call.count(in.count());
  call.op(op);
  if (call.operation().signature.op == ReduceOp::avg)
    call.throw_invalid("op is avg, which does not apply to a scan");
  return call;
}

CallBuilder build_all_gather(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                             const CallOptions& options) {
  CallBuilder call(member, CallKind::all_gather, options);
  call.input(in, own_part);
  add_gathered_output(call, in, out);
  call.count(in.count());
  return call;
}

CallBuilder build_all_gatherv(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                              const Partition& out_parts, const CallOptions& options) {
  CallBuilder call(member, CallKind::all_gatherv, options);
  call.input(in, own_part);
  add_partitioned_output(call, in, out, out_parts);
  return call;
}

CallBuilder build_gather(const MemberPtr& member, const ConstBuffer& in, const Buffer& out, int root,
                         const CallOptions& options) {
  CallBuilder call(member, CallKind::gather, options);
  call.input(in, own_part);
  if (call.root(root)) add_gathered_output(call, in, out);
  call.count(in.count());
  return call;
}

CallBuilder build_gatherv(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                          const Partition& out_parts, int root, const CallOptions& options) {
  CallBuilder call(member, CallKind::gatherv, options);
  call.input(in, own_part);
  call.root(root) ? add_partitioned_output(call, in, out, out_parts)
                  : call.own_part_only(Place::input, in.count());
  return call;
}

CallBuilder build_reduce_scatter(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                                 const Operator& op, const CallOptions& options) {
  CallBuilder call(member, CallKind::reduce_scatter, options);
  call.input(in);
  call.output(out, own_part);
  check_scattered_input(call, in, out);
  call.count(out.count());
  call.op(op);
  return call;
}

CallBuilder build_reduce_scatterv(const MemberPtr& member, const ConstBuffer& in, const Partition& in_parts,
                                  const Buffer& out, const Operator& op, const CallOptions& options) {
  CallBuilder call(member, CallKind::reduce_scatterv, options);
  call.input(in);
  call.output(out, own_part);
  const bool in_place = partition_input(call, in, in_parts, out);
  if (in_place && !in_parts.offsets.empty()) call.require_disjoint(Place::input);
  call.op(op);
  return call;
}

CallBuilder build_scatter(const MemberPtr& member, const ConstBuffer& in, const Buffer& out, int root,
                          const CallOptions& options) {
  CallBuilder call(member, CallKind::scatter, options);
  const bool is_root = call.root(root);
  if (is_root) call.input(in);
  call.output(out, own_part);
  if (is_root) check_scattered_input(call, in, out);
  call.count(out.count());
  return call;
}

CallBuilder build_scatterv(const MemberPtr& member, const ConstBuffer& in, const Partition& in_parts,
                           const Buffer& out, int root, const CallOptions& options) {
  CallBuilder call(member, CallKind::scatterv, options);
  const bool is_root = call.root(root);
  if (is_root) call.input(in);
  call.output(out, own_part);
  if (is_root) {
    partition_input(call, in, in_parts, out);
  } else {
    call.own_part_only(Place::output, out.count());
  }
  return call;
}

CallBuilder build_all_to_all(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                             const CallOptions& options) {
  CallBuilder call(member, CallKind::all_to_all, options);
  call.input(in);
  add_output_like_input(call, in, out);
  if (in.count() % call.ranks() != 0) {
    call.throw_invalid("in has {} elements, which {} ranks cannot share equally", in.count(), call.ranks());
  }
  call.count(in.count() / call.ranks());
  return call;
}

CallBuilder build_all_to_allv(const MemberPtr& member, const ConstBuffer& in, const Partition& in_parts,
                              const Buffer& out, const Partition& out_parts, const CallOptions& options) {
  CallBuilder call(member, CallKind::all_to_allv, options);
  call.input(in);
  call.output(out);
  const std::size_t sent = call.partition(Place::input, in.count(), in_parts).second;
  const std::size_t expected = call.partition(Place::output, out.count(), out_parts).second;
  if (sent != expected) {
    call.throw_invalid("in_parts gives this rank {} elements, but out_parts expects {}", sent, expected);
  }
  const bool in_place = call.require_disjoint_or_in_place(Place::input, 0);
  // A buffer's offsets follow its counts.
  const std::size_t* const parts = call.operation().input.counts;
  if (in_place && !std::equal(parts, parts + 2 * call.ranks(), call.operation().output.counts))
    call.throw_invalid("in and out are one buffer, so in_parts and out_parts must be the same");
  return call;
}

}  // namespace troupe::detail
