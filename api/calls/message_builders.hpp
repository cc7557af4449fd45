// These check the arguments of a send and a receive, whether it is made alone, in a batch or prepared.
#pragma once

#include "api/calls/call_builder.hpp"

namespace troupe::detail {

inline CallBuilder build_send(const std::shared_ptr<Member>& member, const ConstBuffer& in, int peer, int tag,
                              const CallOptions& options) {
  CallBuilder call(member, CallKind::send, options);
  call.input(in);
  call.count(in.count());
  call.peer(peer, "peer");
  call.tag(tag);
  // A probe tells the receiver the number of items.
  call.operation().signature.plan = call.operation().width;
  call.operation().synchronous = options.synchronous;
  call.operation().cancellable = options.cancellable;
  return call;
}

inline CallBuilder build_recv(const std::shared_ptr<Member>& member, const Buffer& out, int source, int tag,
                              const CallOptions& options) {
  CallBuilder call(member, CallKind::recv, options);
  call.output(out);
  call.count(out.count());
  call.match(source, tag);
  call.operation().truncate = options.truncate;
  return call;
}

}  // namespace troupe::detail
