#include "transport/verbs/queue_pair.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "transport/sockets/keys.hpp"

namespace troupe::verbs {
namespace {

// Extra places in the send queue for copies between windows, which take no slot.
constexpr std::uint32_t spare_sends = 64;
constexpr int max_reads = 16;
// The timeout is 4.096 us * 2^18, about a second, for each of 8 tries, which outlasts congestion. The link's
// socket reports a peer's death sooner.
constexpr std::uint8_t acknowledgement_timeout = 18;
constexpr std::uint8_t retries = 7;
// A peer that has no receive posted is only late, so retry forever, 0.64 ms apart. In the verbs encoding, a
// count of 7 means forever, and a pause of 12 means 0.64 ms.
constexpr std::uint8_t not_ready_retries = 7;
constexpr std::uint8_t not_ready_pause = 12;
constexpr std::uint8_t hop_limit = 255;

// Limits a queue's depth. The send and receive queues both report to one completion queue, which must never
// overflow.
std::uint32_t within(const DeviceLimits& limits, std::uint32_t wanted) {
  return std::min<std::uint32_t>(wanted, std::min(limits.queue_depth, limits.max_completions / 2));
}

// The number is random, so that a late packet for an earlier queue pair with the same number is rejected.
std::uint32_t random_packet_number() {
  const Digest random = random_digest();
  return random[0] | random[1] << 8 | random[2] << 16;
}

std::uint8_t byte(int value) { return static_cast<std::uint8_t>(value); }

ibv_ah_attr path_to(const QueuePairInfo& peer, const PortAndGid& source, const VerbsSettings& settings) {
  ibv_ah_attr path{};
  path.dlid = peer.lid;
  path.sl = byte(settings.service_level);
  path.port_num = byte(source.port.number);
  if (!needs_routing_header(source, peer)) return path;
  path.is_global = 1;
  std::ranges::copy(peer.gid, path.grh.dgid.raw);
  path.grh.sgid_index = byte(source.entry.index);
  path.grh.hop_limit = hop_limit;
  path.grh.traffic_class = byte(settings.traffic_class);
  return path;
}

}  // namespace

// Each incoming frame uses one receive, and each outgoing frame causes at most one credit, which uses
// another.
QueuePair::QueuePair(std::shared_ptr<Device> device, PortAndGid source, Geometry geometry)
    : device_(std::move(device)),
      source_(std::move(source)),
      geometry_(geometry),
      slots_(*device_, geometry),
      send_depth_(within(source_.port.limits, geometry.send_depth + geometry.receive_depth + spare_sends)),
      receive_depth_(within(source_.port.limits, geometry.send_depth + geometry.receive_depth + 1)),
      first_packet_(random_packet_number()) {
  create_queues();
  ibv_qp_attr attributes{};
  attributes.port_num = byte(source_.port.number);
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  move_to(IBV_QPS_INIT, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  post_receives(receive_depth_);
}

void QueuePair::create_queues() {
  channel_.reset(ibv_create_comp_channel(device_->context()));
  if (!channel_) throw system_failure("make an RDMA completion channel", errno);
  close_on_fork_.emplace(channel_->fd);
  checked(fcntl(channel_->fd, F_SETFL, O_NONBLOCK), "make an RDMA completion channel non-blocking");
  completions_.reset(ibv_create_cq(device_->context(), static_cast<int>(send_depth_ + receive_depth_),
                                   nullptr, channel_.get(), 0));
  if (!completions_) throw pinning_failure("make an RDMA completion queue", errno);

  // libibverbs cannot report how much a device can send inline, so try smaller and smaller sizes.
  for (const std::uint32_t inline_bytes : {256U, 64U, 0U}) {
    ibv_qp_init_attr wanted{};
    wanted.send_cq = wanted.recv_cq = completions_.get();
    wanted.cap = {send_depth_, receive_depth_, 2, 1, inline_bytes};
    wanted.qp_type = IBV_QPT_RC;
    pair_.reset(ibv_create_qp(device_->domain(), &wanted));
    inline_bytes_ = inline_bytes;
    if (pair_) return;
  }
  throw pinning_failure("make an RDMA queue pair", errno);
}

QueuePairInfo QueuePair::local_info() const {
  const DevicePort& port = source_.port;
  return {.geometry = geometry_,
          .gid = source_.entry.gid,
          .kind = source_.entry.kind,
          .lid = port.lid,
          .needs_gid = port.needs_gid,
          .queue_pair = pair_->qp_num,
          .first_packet = first_packet_,
          .mtu = port.limits.mtu,
          .largest_message = port.limits.largest_message,
          .reads = std::min(port.limits.max_reads_served, max_reads),
          .inbox = reinterpret_cast<std::uintptr_t>(slots_.inbox().memory.data()),
          .inbox_key = slots_.inbox().remote_key()};
}

void QueuePair::connect(const QueuePairInfo& peer, const VerbsSettings& settings) {
  if (peer.geometry != geometry_.mirrored() || peer.mtu < IBV_MTU_256 || peer.reads < 1 ||
      peer.largest_message < sizeof(FrameHeader)) {
    throw Error(ErrorCode::protocol, "the other end of an RDMA connection states impossible limits");
  }
  const QueuePairInfo own = local_info();
  peer_inbox_ = {peer.inbox, peer.inbox_key};
  largest_message_ = std::min(own.largest_message, peer.largest_message);

  ibv_qp_attr receiving{};
  receiving.ah_attr = path_to(peer, source_, settings);
  receiving.path_mtu = static_cast<ibv_mtu>(std::min(own.mtu, peer.mtu));
  receiving.dest_qp_num = peer.queue_pair;
  receiving.rq_psn = peer.first_packet;
  receiving.max_dest_rd_atomic = byte(own.reads);
  receiving.min_rnr_timer = not_ready_pause;
  move_to(IBV_QPS_RTR, receiving,
          IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
              IBV_QP_MIN_RNR_TIMER);

  ibv_qp_attr sending{};
  sending.sq_psn = first_packet_;
  sending.max_rd_atomic = byte(std::min({source_.port.limits.max_reads_issued, peer.reads, max_reads}));
  sending.retry_cnt = retries;
  sending.rnr_retry = not_ready_retries;
  sending.timeout = acknowledgement_timeout;
  move_to(IBV_QPS_RTS, sending,
          IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
}

void QueuePair::move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask) {
  attributes.qp_state = state;
  if (const int failure = ibv_modify_qp(pair_.get(), &attributes, mask | IBV_QP_STATE))
    throw system_failure("connect by RDMA from " + describe(source_), failure);
}

// The error state can be entered from any other, so this fails only if the device is gone. In that case the
// device does no more work either.
void QueuePair::halt() {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(pair_.get(), &attributes, IBV_QP_STATE);
}

void QueuePair::post(ibv_send_wr& chain) {
  ibv_send_wr* refused = nullptr;
  if (const int failure = ibv_post_send(pair_.get(), &chain, &refused))
    throw system_failure("post RDMA work", failure);
}

// Receives need no buffers: a frame is written to its slot, and a credit is only immediate data.
void QueuePair::post_receives(std::size_t count) {
  for (; count > 0; --count) {
    ibv_recv_wr receive{receive_id, nullptr, nullptr, 0};
    ibv_recv_wr* refused = nullptr;
    if (const int failure = ibv_post_recv(pair_.get(), &receive, &refused))
      throw system_failure("post an RDMA receive", failure);
  }
}

std::span<const ibv_wc> QueuePair::poll(std::span<ibv_wc> room) {
  const int count = ibv_poll_cq(completions_.get(), static_cast<int>(room.size()), room.data());
  if (count < 0) throw system_failure("poll for RDMA completions", EIO);
  const std::span<const ibv_wc> taken = room.first(count);
  if (std::ranges::all_of(taken, [](const ibv_wc& each) { return each.status == IBV_WC_SUCCESS; }))
    post_receives(std::ranges::count(taken, receive_id, &ibv_wc::wr_id));
  return taken;
}

void QueuePair::request_event() {
  if (std::exchange(event_requested_, true)) return;
  if (const int failure = ibv_req_notify_cq(completions_.get(), 0))
    throw system_failure("wait for RDMA completions", failure);
}

void QueuePair::take_events() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (ibv_get_cq_event(channel_.get(), &queue, &context) == 0) {
    ibv_ack_cq_events(queue, 1);
    event_requested_ = false;
  }
  if (errno != EAGAIN && errno != EINTR) throw system_failure("read an RDMA event", errno);
}

}  // namespace troupe::verbs
