#include "cli/bench/gateway_stream.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <random>
#include <troupe/gateway.hpp>

#include "cli/job/child_processes.hpp"
#include "cli/job/cleanup_process.hpp"
#include "platform/os/memory.hpp"
#include "platform/os/system.hpp"

namespace troupe::cli {
namespace {

// The depth of each queue, and the consumer's prefetch. It equals ZeroMQ's default high-water mark, so that
// the two can be compared.
constexpr int depth = 1000;
constexpr std::size_t cache_line = 64;
// This can be long, because a gateway that fails to start ends the run without waiting for it.
constexpr Seconds connect_timeout{60};

// Reserves a free TCP port on loopback, by binding a socket without listening. The kernel then gives the port
// to nobody else, but a gateway can still bind it by number.
class ReservedPort {
 public:
  ReservedPort() : socket_(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket")) {
    const int on = 1;
    checked(setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "share a port");
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address_;
    checked(bind(socket_.get(), reinterpret_cast<sockaddr*>(&address_), size),
            "find a free port on loopback");
    checked(getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address_), &size),
            "read a port's number");
  }

  [[nodiscard]] std::string text() const { return fmt::format("127.0.0.1:{}", ntohs(address_.sin_port)); }

 private:
  FileDescriptor socket_;
  sockaddr_in address_{};
};

// Creates a temporary folder for the gateways' state. The default is /var/tmp, because real state is on a
// disk and /tmp is often in memory.
std::filesystem::path make_state_home() {
  const char* const chosen = std::getenv("TMPDIR");
  const std::string parent = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
  std::string path = parent + "/troupe-bench-XXXXXX";
  checked(mkdtemp(path.data()) != nullptr ? 0 : -1,
          "make a state folder in " + parent + " (TMPDIR names another)");
  return std::filesystem::absolute(path);
}

std::string single_gateway_config(const std::string& name) {
  return fmt::format(R"({{"name": "{0}",
    "queues": [{{"name": "in", "depth": {1}}}, {{"name": "out", "depth": {1}}}],
    "routes": [{{"from": "in", "to": "out"}}]}})",
                     name, depth);
}

std::string linked_gateway_config(const std::string& name, int rank, const std::vector<ReservedPort>& ports) {
  const bool sends = rank == 0;
  return fmt::format(R"({{"name": "{0}", "rank": {2}, "peers": ["{4}", "{5}"],
    "queues": [{{"name": "{6}", "depth": {1}}}],
    "channels": [{{"name": "link", "peer_rank": {3}, "tag": 0, "depth": {1}}}],
    "routes": [{{"from": "{7}", "to": "{8}"}}]}})",
                     name, depth, rank, 1 - rank, ports[0].text(), ports[1].text(), sends ? "in" : "out",
                     sends ? "in" : "link", sends ? "link" : "out");
}

void run_gateway(const std::string& configuration, const std::filesystem::path& state_home) {
  // Each gateway creates its own folder under this one. The path is passed in a variable because JSON cannot
  // hold a path that is not UTF-8.
  setenv("STATE_DIRECTORY", state_home.c_str(), 1);
  // Without this, two gateways on one host would link through shared memory.
  setenv("TROUPE_TRANSPORT", "tcp", 1);
  GatewayServer::from_text(configuration).wait();
}

void produce(const std::string& gateway, const StreamBench& bench) {
  Producer producer = Gateway::connect(gateway, {.timeout = connect_timeout}).producer("in");
  for (int sent = 0; sent <= bench.messages; ++sent) {
    Loan loan = producer.loan(bench.bytes).get();
    std::memset(loan.data(), 1, loan.size());
    producer.send(std::move(loan)).get();
  }
  const std::uint64_t acknowledged = producer.flush().get().acknowledged;
  if (acknowledged != bench.messages + 1U) {
    throw Error(ErrorCode::internal,
                fmt::format("{} of {} were acknowledged", acknowledged, bench.messages + 1));
  }
}

Seconds consume(const std::string& gateway, const StreamBench& bench) {
  Consumer consumer =
      Gateway::connect(gateway, {.timeout = connect_timeout}).consumer("out", {.prefetch = depth});
  consumer.receive().get().ack();
  const auto start = std::chrono::steady_clock::now();
  std::uint64_t sum = 0;
  for (int received = 0; received < bench.messages; ++received) {
    Message message = consumer.receive().get();
    for (std::size_t at = 0; at < message.size(); at += cache_line) {
      sum += std::to_integer<std::uint64_t>(message.data()[at]);
    }
    message.ack();
  }
  const Seconds took = std::chrono::steady_clock::now() - start;
  const std::uint64_t wanted = (bench.bytes + cache_line - 1) / cache_line * bench.messages;
  if (sum != wanted)
    throw Error(ErrorCode::internal, fmt::format("the bytes add up to {}, not {}", sum, wanted));
  return took;
}

}  // namespace

Seconds time_stream(const StreamBench& bench) {
  std::random_device random;
  const std::string first = fmt::format("bench-{:08x}{:08x}", random(), random());
  const std::string last = bench.tcp ? first + "-far" : first;
  const std::vector<ReservedPort> ports(bench.tcp ? 2 : 0);
  const Mapping result = map_shared(create_sealed(sizeof(Seconds)), sizeof(Seconds));
  auto* const took = new (result.get()) Seconds();

  const std::filesystem::path state_home = make_state_home();
  const CleanupProcess cleanup([&] {
    std::error_code ignored;
    std::filesystem::remove_all(state_home, ignored);
  });
  ChildProcesses children;
  if (bench.tcp)
    children.start("far gateway", [&] { run_gateway(linked_gateway_config(last, 1, ports), state_home); });
  children.start("gateway", [&] {
    run_gateway(bench.tcp ? linked_gateway_config(first, 0, ports) : single_gateway_config(first),
                state_home);
  });
  children.start("consumer", [&] { *took = consume(last, bench); });
  children.start("producer", [&] { produce(first, bench); });
  // The gateways run until they are killed, so the two children that exit successfully are the producer and
  // the consumer.
  children.wait_for_one();
  children.wait_for_one();
  return *took;
}

}  // namespace troupe::cli
