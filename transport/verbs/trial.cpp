#include "transport/verbs/trial.hpp"

#include <future>

#include "messages/stopwatch.hpp"

namespace troupe::verbs {
namespace {

using namespace std::chrono_literals;

constexpr int min_mtu = 256;
// The ids of receives are below this.
constexpr std::uint64_t trial_id = QueuePair::segments;

void post_write_and_read(QueuePair& pair, RemoteAddress remote, int bytes) {
  ibv_sge local{reinterpret_cast<std::uintptr_t>(pair.send_buffer(0)), static_cast<std::uint32_t>(bytes),
                pair.local_key()};
  std::array<ibv_send_wr, 2> requests{};
  for (ibv_send_wr& request : requests) {
    request.wr_id = trial_id;
    request.sg_list = &local;
    request.num_sge = 1;
    request.wr.rdma = {remote.address, remote.key};
  }
  requests[0].opcode = IBV_WR_RDMA_WRITE;
  requests[0].next = &requests[1];
  requests[1].opcode = IBV_WR_RDMA_READ;
  requests[1].send_flags = IBV_SEND_SIGNALED;
  pair.post(requests[0]);
}

}  // namespace

Async<> connect_off_loop(asio::io_context& io, std::shared_ptr<QueuePair> pair, const PortPair& ports,
                         const QueuePairInfo& peer_info, const VerbsSettings& settings) {
  // The thread drops its reference before it reports, because a queue pair that goes on to receive events
  // must not be destroyed on another thread than the loop's.
  const auto task =
      std::make_shared<std::packaged_task<void()>>([pair, ports, peer_info, settings]() mutable {
        std::exchange(pair, nullptr)->connect(ports.peer, peer_info, ports.mtu, settings);
      });
  std::future<void> done = task->get_future();
  start_thread("troupe-rdma", [task] { (*task)(); }).detach();
  for (Seconds delay = 50us; done.wait_for(0s) != std::future_status::ready;
       delay = std::min<Seconds>(2 * delay, 20ms))
    co_await pause(io, delay);
  done.get();
}

Async<int> find_path_mtu(asio::io_context& io, std::shared_ptr<QueuePair> pair, RemoteAddress peer_buffer,
                         int mtu, Seconds timeout) {
  for (int bytes = min_mtu; bytes <= mtu; bytes *= 2) {
    post_write_and_read(*pair, peer_buffer, bytes);
    std::array<ibv_wc, 1> outcome{};
    Stopwatch stopwatch;
    bool has_completed = false;
    for (Seconds delay = 10us; !has_completed && stopwatch.elapsed() < timeout;
         delay = std::min<Seconds>(2 * delay, 10ms)) {
      co_await pause(io, delay);
      has_completed = !pair->poll(outcome).empty();
    }
    if (has_completed && outcome[0].status == IBV_WC_SUCCESS) continue;
    if (bytes > min_mtu) co_return bytes / 2;
    throw Error(ErrorCode::system, has_completed ? "a trial RDMA write failed: " + describe(outcome[0])
                                                 : "a trial RDMA write got no answer");
  }
  co_return mtu;
}

}  // namespace troupe::verbs
