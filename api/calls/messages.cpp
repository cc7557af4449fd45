// The public calls for point-to-point messages: `send`, `recv` and `batch`.
#include "api/calls/call_builder.hpp"

namespace troupe {
namespace {

using detail::CallBuilder;
using detail::Member;

CallBuilder prepare(const std::shared_ptr<Member>& member, const Send& send, const CallOptions& options) {
  CallBuilder call(member, CallKind::send, options);
  call.input(send.in);
  call.count(send.in.count());
  call.peer(send.peer, "peer");
  call.tag(send.tag);
  call.type_name(send.type_name);
  return call;
}

CallBuilder prepare(const std::shared_ptr<Member>& member, const Recv& recv, const CallOptions& options) {
  CallBuilder call(member, CallKind::recv, options);
  call.output(recv.out);
  call.count(recv.out.count());
  call.peer(recv.source, "source");
  call.tag(recv.tag);
  call.type_name(recv.type_name);
  return call;
}

}  // namespace

Future<void> Communicator::send(ConstView in, int peer, int tag, const CallOptions& options) {
  return prepare(member(), Send{in, peer, tag}, options).start();
}

Future<Received> Communicator::recv(View out, int source, int tag, const CallOptions& options) {
  return prepare(member(), Recv{out, source, tag}, options).start<Received>();
}

Future<std::vector<Received>> Communicator::batch(const std::vector<Transfer>& transfers,
                                                  const CallOptions& options) {
  // Check every transfer before starting any, so that a bad argument sends nothing.
  std::vector<CallBuilder> calls;
  std::vector<std::size_t> receives;
  for (const Transfer& transfer : transfers) {
    if (std::holds_alternative<Recv>(transfer)) receives.push_back(calls.size());
    calls.push_back(std::visit([&](const auto& one) { return prepare(member(), one, options); }, transfer));
  }
  std::vector<detail::TaskPtr> tasks;
  tasks.reserve(calls.size());
  if (detail::TaskPtr failed = member()->fail_if_unread_error(CallKind::send)) {
    tasks.push_back(std::move(failed));
  } else {
    for (CallBuilder& call : calls) tasks.push_back(call.launch());
  }

  auto collect = [receives = std::move(receives)](std::vector<detail::TaskPtr>& finished) {
    auto results = std::make_shared<std::vector<Received>>();
    for (const std::size_t index : receives)
      results->push_back(*static_cast<Received*>(finished[index]->take()));
    return results;
  };
  return detail::Access::wrap<Future<std::vector<Received>>>(
      detail::combine(std::move(tasks), std::move(collect)));
}

}  // namespace troupe
