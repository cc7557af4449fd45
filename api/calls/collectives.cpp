// The public collectives. The common ones have all their callees inlined (gnu::flatten), since a small call
// spends much of its time here.
#include "api/calls/collective_builders.hpp"

namespace troupe {

[[gnu::flatten]] Future<void> Communicator::barrier(const CallOptions& options) {
  return detail::CallBuilder(member(), CallKind::barrier, options).start();
}

[[gnu::flatten]] Future<void> Communicator::broadcast(const Buffer& buffer, int root,
                                                      const CallOptions& options) {
  return build_broadcast(member(), buffer, root, options).start();
}

[[gnu::flatten]] Future<void> Communicator::all_reduce(const ConstBuffer& in, const Buffer& out,
                                                       const Operator& op, const CallOptions& options) {
  return build_all_reduce(member(), in, out, op, options).start();
}

[[gnu::flatten]] Future<void> Communicator::reduce(const ConstBuffer& in, const Buffer& out,
                                                   const Operator& op, int root, const CallOptions& options) {
  return build_reduce(member(), in, out, op, root, options).start();
}

Future<void> Communicator::scan(const ConstBuffer& in, const Buffer& out, const Operator& op,
                                const CallOptions& options) {
  return build_scan(member(), CallKind::scan, in, out, op, options).start();
}

Future<void> Communicator::exclusive_scan(const ConstBuffer& in, const Buffer& out, const Operator& op,
                                          const CallOptions& options) {
  return build_scan(member(), CallKind::exclusive_scan, in, out, op, options).start();
}

[[gnu::flatten]] Future<void> Communicator::all_gather(const ConstBuffer& in, const Buffer& out,
                                                       const CallOptions& options) {
  return build_all_gather(member(), in, out, options).start();
}

Future<void> Communicator::all_gatherv(const ConstBuffer& in, const Buffer& out, const Partition& out_parts,
                                       const CallOptions& options) {
  return build_all_gatherv(member(), in, out, out_parts, options).start();
}

Future<void> Communicator::gather(const ConstBuffer& in, const Buffer& out, int root,
                                  const CallOptions& options) {
  return build_gather(member(), in, out, root, options).start();
}

Future<void> Communicator::gatherv(const ConstBuffer& in, const Buffer& out, const Partition& out_parts,
                                   int root, const CallOptions& options) {
  return build_gatherv(member(), in, out, out_parts, root, options).start();
}

[[gnu::flatten]] Future<void> Communicator::reduce_scatter(const ConstBuffer& in, const Buffer& out,
                                                           const Operator& op, const CallOptions& options) {
  return build_reduce_scatter(member(), in, out, op, options).start();
}

Future<void> Communicator::reduce_scatterv(const ConstBuffer& in, const Partition& in_parts,
                                           const Buffer& out, const Operator& op,
                                           const CallOptions& options) {
  return build_reduce_scatterv(member(), in, in_parts, out, op, options).start();
}

Future<void> Communicator::scatter(const ConstBuffer& in, const Buffer& out, int root,
                                   const CallOptions& options) {
  return build_scatter(member(), in, out, root, options).start();
}

Future<void> Communicator::scatterv(const ConstBuffer& in, const Partition& in_parts, const Buffer& out,
                                    int root, const CallOptions& options) {
  return build_scatterv(member(), in, in_parts, out, root, options).start();
}

[[gnu::flatten]] Future<void> Communicator::all_to_all(const ConstBuffer& in, const Buffer& out,
                                                       const CallOptions& options) {
  return build_all_to_all(member(), in, out, options).start();
}

Future<void> Communicator::all_to_allv(const ConstBuffer& in, const Partition& in_parts, const Buffer& out,
                                       const Partition& out_parts, const CallOptions& options) {
  return build_all_to_allv(member(), in, in_parts, out, out_parts, options).start();
}

Tiles Communicator::all_reduce_in_tiles(const ConstBuffer& in, const Buffer& out, const Operator& op,
                                        std::size_t tile, const CallOptions& options) {
  return Tiles(build_all_reduce(member(), in, out, op, options).launch_in_tiles(tile));
}

Tiles Communicator::all_gather_in_tiles(const ConstBuffer& in, const Buffer& out, std::size_t tile,
                                        const CallOptions& options) {
  return Tiles(build_all_gather(member(), in, out, options).launch_in_tiles(tile));
}

Tiles Communicator::reduce_scatter_in_tiles(const ConstBuffer& in, const Buffer& out, const Operator& op,
                                            std::size_t tile, const CallOptions& options) {
  return Tiles(build_reduce_scatter(member(), in, out, op, options).launch_in_tiles(tile));
}

}  // namespace troupe
