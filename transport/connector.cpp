#include "transport/connector.hpp"

namespace troupe {

Async<bool> await_acceptance(ConnectionLink& channel) {
  const ChannelVerdict verdict = expect<ChannelReply>(co_await channel.read_message()).verdict;
  if (verdict == ChannelVerdict::crossed) co_return false;
  if (verdict != ChannelVerdict::accepted)
    throw Error(ErrorCode::closed, "it is no longer in this communicator");
  co_return true;
}

void send_acceptance(ConnectionLink& channel, SharedDescriptors files) {
  channel.write_message(ChannelReply{ChannelVerdict::accepted}, std::move(files));
}

}  // namespace troupe
