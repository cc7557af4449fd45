#include "transport/verbs/queue_pair.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "transport/sockets/keys.hpp"
#include "transport/verbs/port_choice.hpp"

namespace troupe::verbs {
namespace {

constexpr std::size_t buffer_bytes = 2 * QueuePair::segment_bytes * QueuePair::segments;
// The timeout is 4.096 us * 2^16, or 0.27 s, for each of 7 tries. A longer one is usual where a broken queue
// pair ends the job. Here it would only delay the failover, and the recovery from every lost packet.
constexpr std::uint8_t acknowledgement_timeout = 16;
// The field allows 7, but Soft-RoCE takes that to mean forever.
constexpr std::uint8_t retries = 6;
// Credit ensures that a receive is posted, so these matter only if a device is late in fetching one. In the
// verbs encoding, a count of 7 means forever, and a pause of 12 means 0.64 ms.
constexpr std::uint8_t not_ready_retries = 7;
constexpr std::uint8_t not_ready_pause = 12;
constexpr std::uint8_t hop_limit = 255;
// The kernel gives up on an ARP reply after a second, which a busy switch may take.
constexpr int max_address_lookups = 3;

// A packet sequence number has 24 bits.
std::uint32_t random_packet_number() { return static_cast<std::uint32_t>(random_number() & 0xffffff); }

std::uint8_t byte(int value) { return static_cast<std::uint8_t>(value); }

ibv_ah_attr path_to(const RdmaEndpoint& peer, const RdmaEndpoint& own, const VerbsSettings& settings) {
  ibv_ah_attr path{};
  path.dlid = peer.lid;
  path.sl = byte(settings.service_level);
  path.port_num = byte(own.port);
  if (!needs_global_route(own, peer)) return path;
  path.is_global = 1;
  std::ranges::copy(peer.gid, path.grh.dgid.raw);
  path.grh.sgid_index = byte(own.gid_index);
  path.grh.hop_limit = hop_limit;
  path.grh.traffic_class = byte(settings.traffic_class);
  return path;
}

ibv_mtu encode_mtu(int bytes) {
  for (const ibv_mtu code : {IBV_MTU_256, IBV_MTU_512, IBV_MTU_1024, IBV_MTU_2048, IBV_MTU_4096}) {
    if (bytes == 128 << code) return code;
  }
  throw Error(ErrorCode::protocol, fmt::format("RDMA has no MTU of {} bytes", bytes));
}

}  // namespace

QueuePair::QueuePair(std::shared_ptr<Device> device, RdmaEndpoint endpoint)
    : device_(std::move(device)),
      endpoint_(std::move(endpoint)),
      memory_(map_private(buffer_bytes + trial_bytes)),
      buffers_(device_->register_memory({memory_.get(), buffer_bytes}, IBV_ACCESS_LOCAL_WRITE)),
      trial_buffer_(device_->register_memory(
          {memory_.get() + buffer_bytes, trial_bytes},
          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)),
      first_packet_(random_packet_number()) {
  create_queues();
  ibv_qp_attr attributes{};
  attributes.port_num = byte(endpoint_.port);
  attributes.pkey_index = static_cast<std::uint16_t>(endpoint_.partition_index);
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  require_success(
      try_to_enter(IBV_QPS_INIT, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
  for (std::size_t index = 0; index < segments; ++index) post_receive(index);
}

// The completion queue must never overflow, and a failure completes every request in both queues.
void QueuePair::create_queues() {
  completions_.reset(ibv_create_cq(device_->context(), 3 * segments, this, device_->channel(), 0));
  if (!completions_) throw pinning_failure("make an RDMA completion queue", errno);

  // libibverbs cannot report how much a device can send inline, so try smaller and smaller sizes.
  for (const std::uint32_t inline_bytes : {256U, 96U, 0U}) {
    ibv_qp_init_attr wanted{};
    wanted.send_cq = wanted.recv_cq = completions_.get();
    wanted.cap = {2 * segments, segments, 1, 1, inline_bytes};
    wanted.qp_type = IBV_QPT_RC;
    pair_.reset(ibv_create_qp(device_->domain(), &wanted));
    inline_bytes_ = inline_bytes;
    if (pair_) return;
  }
  throw pinning_failure("make an RDMA queue pair", errno);
}

QueuePairInfo QueuePair::info() const {
  return {pair_->qp_num,
          first_packet_,
          {reinterpret_cast<std::uintptr_t>(trial_buffer_->addr), trial_buffer_->rkey}};
}

void QueuePair::connect(const RdmaEndpoint& peer, const QueuePairInfo& peer_info, int mtu,
                        const VerbsSettings& settings) {
  ibv_qp_attr receiving{};
  receiving.ah_attr = path_to(peer, endpoint_, settings);
  receiving.path_mtu = encode_mtu(mtu);
  receiving.dest_qp_num = peer_info.number;
  receiving.rq_psn = peer_info.first_packet;
  receiving.max_dest_rd_atomic = 1;
  receiving.min_rnr_timer = not_ready_pause;
  int failure = ETIMEDOUT;
  for (int tries = 0; tries < max_address_lookups && failure == ETIMEDOUT; ++tries) {
    failure = try_to_enter(IBV_QPS_RTR, receiving,
                           IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  }
  require_success(failure);

  ibv_qp_attr sending{};
  sending.sq_psn = first_packet_;
  sending.max_rd_atomic = 1;
  sending.retry_cnt = retries;
  sending.rnr_retry = not_ready_retries;
  sending.timeout = acknowledgement_timeout;
  require_success(try_to_enter(
      IBV_QPS_RTS, sending,
      IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT));
}

int QueuePair::try_to_enter(ibv_qp_state state, ibv_qp_attr attributes, int mask) {
  attributes.qp_state = state;
  // Some drivers negate the number.
  return std::abs(ibv_modify_qp(pair_.get(), &attributes, mask | IBV_QP_STATE));
}

void QueuePair::require_success(int error_number) const {
  if (error_number != 0)
    throw system_failure("connect a queue pair on " + port_name(endpoint_), error_number);
}

// The error and reset states can be entered from any other, so these two fail only if the device is gone. In
// that case the device does no more work either.
void QueuePair::flush() { try_to_enter(IBV_QPS_ERR, {}, 0); }

// The error state would not do, because a driver may enter it while it is still placing a packet.
void QueuePair::halt() {
  if (getpid() == pair_.get_deleter().creator) try_to_enter(IBV_QPS_RESET, {}, 0);
}

void QueuePair::post(ibv_send_wr& chain) {
  ibv_send_wr* refused = nullptr;
  if (const int failure = ibv_post_send(pair_.get(), &chain, &refused))
    throw system_failure("post RDMA work", failure);
}

void QueuePair::post_receive(std::size_t index) {
  ibv_sge buffer{reinterpret_cast<std::uintptr_t>(receive_buffer(index)), segment_bytes, local_key()};
  ibv_recv_wr receive{index, nullptr, &buffer, 1};
  ibv_recv_wr* refused = nullptr;
  if (const int failure = ibv_post_recv(pair_.get(), &receive, &refused))
    throw system_failure("post an RDMA receive", failure);
}

std::span<const ibv_wc> QueuePair::poll(std::span<ibv_wc> room) {
  const int count = ibv_poll_cq(completions_.get(), static_cast<int>(room.size()), room.data());
  if (count < 0) throw system_failure("poll for RDMA completions", EIO);
  return room.first(count);
}

void QueuePair::request_event() {
  if (std::exchange(is_event_requested_, true)) return;
  if (const int failure = ibv_req_notify_cq(completions_.get(), 0))
    throw system_failure("wait for RDMA completions", failure);
}

// Events are taken one at a time, because `on_event` may destroy queue pairs, and their events with them.
void QueuePair::dispatch_events(const Device& device) {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (ibv_get_cq_event(device.channel(), &queue, &context) == 0) {
    ibv_ack_cq_events(queue, 1);
    auto& pair = *static_cast<QueuePair*>(context);
    pair.is_event_requested_ = false;
    if (const std::function<void()> callback = pair.on_event) callback();
  }
  if (errno != EAGAIN && errno != EINTR) throw system_failure("read an RDMA event", errno);
}

std::string describe(const ibv_wc& failed) {
  return fmt::format("{} (status {}, vendor code {})", ibv_wc_status_str(failed.status),
                     static_cast<int>(failed.status), failed.vendor_err);
}

}  // namespace troupe::verbs
