#include "api/gateway/gateway_socket.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <system_error>

#include "transport/clients/discovery.hpp"
#include "transport/settings.hpp"

namespace troupe::detail {
namespace {

constexpr std::size_t max_answer_bytes = 1U << 30;

}  // namespace

GatewaySocket::GatewaySocket(const std::string& name)
    : title(fmt::format("gateway \"{}\"", name)),
      peer_timeout(apply_settings({}).peer_timeout),
      descriptor(gateway::connect_to_gateway(name)),
      control_socket(descriptor.get(), max_answer_bytes) {}

bool GatewaySocket::wait_until_ready(Seconds limit, bool to_write) const {
  pollfd events{descriptor.get(), static_cast<short>(POLLIN | (to_write ? POLLOUT : 0)), 0};
  return ::poll(&events, 1, static_cast<int>(limit.count() * 1000)) > 0;
}

void GatewaySocket::hang_up(int how) const { ::shutdown(descriptor.get(), how); }

// Silence is counted in short waits, so that a suspension of this process is not taken for a frozen gateway.
gateway::ReceivedMessage GatewaySocket::request_reply(const gateway::Request& request,
                                                      std::shared_ptr<const FileDescriptor> memory) {
  constexpr Seconds step{0.1};
  control_socket.send(request, std::move(memory));
  Clock::time_point last_poll = Clock::now();
  try {
    for (Seconds silence{0}; unhandled.empty();
         control_socket.flush(), unhandled = control_socket.receive()) {
      const bool sending = control_socket.unsent_count() > 0;
      const bool ready = wait_until_ready(step, sending);
      const Clock::time_point before = std::exchange(last_poll, Clock::now());
      if (!ready || sending) silence += std::min<Seconds>(last_poll - before, step);
      if (silence >= peer_timeout)
        throw Error(ErrorCode::peer_silent,
                    fmt::format("{} has not answered in {} s: it is frozen, or out of descriptors", title,
                                peer_timeout.count()));
    }
  } catch (const std::system_error&) {
    throw Error(ErrorCode::peer_lost, title + " died before it answered");
  }
  gateway::ReceivedMessage answer = std::move(unhandled.front());
  unhandled.erase(unhandled.begin());
  if (const auto* fault = std::get_if<Fault>(&answer.message)) throw fault->error();
  return answer;
}

}  // namespace troupe::detail
