#include "api/gateway/call.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <system_error>

#include "platform/settings.hpp"
#include "transport/clients/discovery.hpp"

namespace troupe::detail {
namespace {

constexpr std::size_t longest_answer = 1U << 30;

}  // namespace

GatewayCall::GatewayCall(const std::string& name)
    : title(fmt::format("gateway \"{}\"", name)),
      peer_timeout(adopt_settings({}).peer_timeout),
      socket(gateway::connect_to_gateway(name)),
      conversation(socket.get(), longest_answer) {}

bool GatewayCall::await(Seconds limit, bool to_write) const {
  pollfd events{socket.get(), static_cast<short>(POLLIN | (to_write ? POLLOUT : 0)), 0};
  return ::poll(&events, 1, static_cast<int>(limit.count() * 1000)) > 0;
}

void GatewayCall::hang_up(int how) const { ::shutdown(socket.get(), how); }

// Silence is counted in short waits, so that a pause of this process blames nobody.
gateway::Heard GatewayCall::ask(const gateway::Request& request, std::shared_ptr<const Descriptor> memory) {
  constexpr Seconds step{0.1};
  conversation.say(request, std::move(memory));
  Clock::time_point looked = Clock::now();
  try {
    for (Seconds silence{0}; rest.empty(); conversation.flush(), rest = conversation.listen()) {
      const bool speaking = conversation.unsaid() > 0;
      const bool ready = await(step, speaking);
      const Clock::time_point before = std::exchange(looked, Clock::now());
      if (!ready || speaking) silence += std::min<Seconds>(looked - before, step);
      if (silence >= peer_timeout)
        throw Error(ErrorCode::peer_silent,
                    fmt::format("{} has not answered in {} s: it is frozen, or out of descriptors", title,
                                peer_timeout.count()));
    }
  } catch (const std::system_error&) {
    throw Error(ErrorCode::peer_lost, title + " died before it answered");
  }
  gateway::Heard answer = std::move(rest.front());
  rest.erase(rest.begin());
  if (const auto* fault = std::get_if<Fault>(&answer.word)) throw fault->error();
  return answer;
}

}  // namespace troupe::detail
