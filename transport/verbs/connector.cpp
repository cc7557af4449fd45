#include "transport/verbs/connector.hpp"

#include <fmt/core.h>

#include "transport/sockets/setup_messages.hpp"
#include "transport/verbs/send_queue.hpp"

namespace troupe::verbs {
namespace {

using namespace std::chrono_literals;

std::optional<Gid> own_ip(const Socket& socket) {
  const auto endpoint = ip_of(socket.local_endpoint());
  if (!endpoint) return std::nullopt;
  const asio::ip::address ip = endpoint->address();
  return (ip.is_v4() ? asio::ip::make_address_v6(asio::ip::v4_mapped, ip.to_v4()) : ip.to_v6()).to_bytes();
}

}  // namespace

const std::vector<Port>& Connector::ports() {
  if (!ports_) ports_ = list_ports();
  return *ports_;
}

void Connector::require_port() { choose_local_port(ports(), settings_, std::nullopt); }

void Connector::require_no_earlier_failure(int job_rank) {
  require_port();
  if (const auto known = failures_.find(job_rank); known != failures_.end()) throw Error(known->second);
}

std::unique_ptr<QueuePair> Connector::open(const Socket& socket, Geometry geometry,
                                           const QueuePairInfo* caller) {
  LocalPort source = choose_local_port(ports(), settings_, own_ip(socket), caller);
  std::shared_ptr<Device>& device = devices_[source.port.device];
  if (!device) device = std::make_shared<Device>(source.port.device);
  log(LogLevel::info, "connecting by RDMA from " + describe(source));
  return std::make_unique<QueuePair>(device, std::move(source), geometry);
}

Async<std::unique_ptr<QueuePair>> Connector::call(Socket& socket, int job_rank, Geometry geometry) {
  try {
    std::unique_ptr<QueuePair> pair = open(socket, geometry, nullptr);
    write_message_now(socket, pair->end());
    const auto peer = expect<QueuePairInfo>(co_await read_message(socket));
    pair->connect(peer, settings_);
    co_await probe(*pair);
    co_return std::move(pair);
  } catch (const Error& error) {
    failures_.insert_or_assign(job_rank, error);
    throw;
  }
}

std::unique_ptr<QueuePair> Connector::answer(Socket& socket, const QueuePairInfo& caller) {
  try {
    if (!caller.geometry.valid()) throw Error(ErrorCode::protocol, "a peer asked for an oversized channel");
    std::unique_ptr<QueuePair> pair = open(socket, caller.geometry.mirrored(), &caller);
    pair->connect(caller, settings_);
    write_message_now(socket, pair->end());
    return pair;
  } catch (const Error& error) {
    write_message_now(socket, Fault{error.code(), fmt::format("at the peer, {}", error.what()), {}});
    throw;
  }
}

// Addresses that cannot reach each other connect without complaint. Only a packet shows it.
Async<> Connector::probe(QueuePair& pair) {
  SendQueue sends(pair);
  sends.add_probe();
  sends.post();
  const auto deadline = deadline_after(probe_limit_);
  std::array<ibv_wc, 1> outcome{};
  for (Seconds delay = 20us; pair.poll(outcome).empty(); delay = std::min<Seconds>(delay * 2, 10ms)) {
    if (std::chrono::steady_clock::now() > deadline) {
      outcome[0].status = IBV_WC_RESP_TIMEOUT_ERR;
      break;
    }
    co_await pause(io_, delay);
  }
  if (outcome[0].status == IBV_WC_SUCCESS) co_return;
  throw Error(ErrorCode::system,
              fmt::format("a trial RDMA write from {} failed ({}). If that is the wrong network, set "
                          "TROUPE_VERBS_DEVICE or TROUPE_VERBS_GID_INDEX",
                          describe(pair.source()), ibv_wc_status_str(outcome[0].status)));
}

}  // namespace troupe::verbs
