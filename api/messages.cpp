// Sends and receives.
#include "api/arguments.hpp"

namespace troupe {
namespace {

using detail::Arguments;
using detail::Member;

Arguments prepare(const std::shared_ptr<Member>& member, const Send& send, const CallOptions& options) {
  Arguments call(member, Collective::send, options);
  call.input(send.in);
  call.count(send.in.count());
  call.peer(send.peer, "peer");
  call.tag(send.tag);
  call.type_name(send.type_name);
  return call;
}

Arguments prepare(const std::shared_ptr<Member>& member, const Recv& recv, const CallOptions& options) {
  Arguments call(member, Collective::recv, options);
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
  // All are checked before any starts.
  std::vector<Arguments> calls;
  std::vector<std::size_t> receives;
  for (const Transfer& transfer : transfers) {
    if (std::holds_alternative<Recv>(transfer)) receives.push_back(calls.size());
    calls.push_back(std::visit([&](const auto& one) { return prepare(member(), one, options); }, transfer));
  }
  std::vector<detail::TaskPtr> tasks;
  tasks.reserve(calls.size());
  if (detail::TaskPtr failed = member()->fail_with_unread(Collective::send)) {
    tasks.push_back(std::move(failed));
  } else {
    for (Arguments& call : calls) tasks.push_back(call.launch());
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
