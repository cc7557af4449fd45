#include "transport/connector.hpp"

namespace troupe {

Async<bool> await_acceptance(Socket& socket) {
  const ChannelVerdict verdict = expect<ChannelReply>(co_await read_message(socket)).verdict;
  if (verdict == ChannelVerdict::crossed) co_return false;
  if (verdict != ChannelVerdict::accepted)
    throw Error(ErrorCode::closed, "it is no longer in this communicator");
  co_return true;
}

void send_acceptance(Socket& socket) { write_message_now(socket, ChannelReply{ChannelVerdict::accepted}); }

}  // namespace troupe
