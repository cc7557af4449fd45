// These check the arguments of each collective, and how its buffers relate, whether the call is made at once,
// in tiles or prepared. The parameters are those of the public functions in troupe/communicator.hpp.
#pragma once

#include "api/calls/call_builder.hpp"

namespace troupe::detail {

using MemberPtr = std::shared_ptr<Member>;

CallBuilder build_broadcast(const MemberPtr& member, const Buffer& buffer, int root,
                            const CallOptions& options);
CallBuilder build_all_reduce(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                             const Operator& op, const CallOptions& options);
CallBuilder build_reduce(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                         const Operator& op, int root, const CallOptions& options);
/// `kind` is `scan` or `exclusive_scan`.
CallBuilder build_scan(const MemberPtr& member, CallKind kind, const ConstBuffer& in, const Buffer& out,
                       const Operator& op, const CallOptions& options);
CallBuilder build_all_gather(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                             const CallOptions& options);
CallBuilder build_all_gatherv(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                              const Partition& out_parts, const CallOptions& options);
CallBuilder build_gather(const MemberPtr& member, const ConstBuffer& in, const Buffer& out, int root,
                         const CallOptions& options);
CallBuilder build_gatherv(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                          const Partition& out_parts, int root, const CallOptions& options);
CallBuilder build_reduce_scatter(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                                 const Operator& op, const CallOptions& options);
CallBuilder build_reduce_scatterv(const MemberPtr& member, const ConstBuffer& in, const Partition& in_parts,
                                  const Buffer& out, const Operator& op, const CallOptions& options);
CallBuilder build_scatter(const MemberPtr& member, const ConstBuffer& in, const Buffer& out, int root,
                          const CallOptions& options);
CallBuilder build_scatterv(const MemberPtr& member, const ConstBuffer& in, const Partition& in_parts,
                           const Buffer& out, int root, const CallOptions& options);
CallBuilder build_all_to_all(const MemberPtr& member, const ConstBuffer& in, const Buffer& out,
                             const CallOptions& options);
CallBuilder build_all_to_allv(const MemberPtr& member, const ConstBuffer& in, const Partition& in_parts,
                              const Buffer& out, const Partition& out_parts, const CallOptions& options);

}  // namespace troupe::detail
