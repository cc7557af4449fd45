#include "transport/sim/sim_network.hpp"

namespace troupe::sim {

void SimNetwork::accept(std::function<void(ChannelOffer)> on_offer,
                        std::function<void(const Shortage&)> /*on_shortage*/) {
  on_offer_ = std::move(on_offer);
  directory_.listeners[rank_] = this;
}

bool SimNetwork::has_ended(int job_rank) const {
  if (roster().ranks.at(job_rank).host != roster().ranks.at(rank_).host) return false;
  const auto found = directory_.listeners.find(job_rank);
  return found != directory_.listeners.end() && found->second->process_.reaped();
}

Medium SimNetwork::medium_to(int rank) const {
  return roster().ranks.at(rank).host == roster().ranks.at(rank_).host ? directory_.local_medium
                                                                       : directory_.remote_medium;
}

void SimNetwork::attempt(const std::shared_ptr<Dial>& dial, int hang_ups) {
  const auto found = directory_.listeners.find(dial->job_rank);
  if (found == directory_.listeners.end()) {
    process_.after(process_.simulator.latency(), [dial] {
      if (dial->is_wanted()) dial->on_failed({ErrorCode::peer_lost, "nobody listens there"});
    });
    return;
  }
  const auto [dialler, remote] = Pipe::connect(process_, found->second->process_);
  found->second->answer(remote);
  pending_[dialler.get()] = dialler;
  dialler->send(dial->request);
  dialler->read_with([this, dial, hang_ups, pipe = dialler.get()](const Packet& reply) {
    pipe->read_with(nullptr);
    on_reply(dial, pending_.extract(pipe).mapped(), reply, hang_ups);
  });
}

void SimNetwork::on_reply(const std::shared_ptr<Dial>& dial, std::shared_ptr<Pipe> pipe, const Packet& reply,
                          int hang_ups) {
  constexpr int max_hang_ups = 3;
  constexpr Seconds wait_for_crossing_dial{0.1};
  if (process_.dead() || !dial->is_wanted()) return;
  const auto* const answered = std::get_if<ChannelReply>(&reply);
  if (answered == nullptr) {
    const bool refused = pipe->remote.dead() || pipe->rejected();
    if (!refused && hang_ups + 1 < max_hang_ups) return attempt(dial, hang_ups + 1);
    dial->on_failed({ErrorCode::peer_lost, refused ? "it refused the connection" : "it hung up"});
  } else if (answered->verdict == ChannelVerdict::accepted) {
    on_accepted(dial, std::move(pipe), hang_ups);
  } else if (answered->verdict == ChannelVerdict::crossed) {
    process_.after(wait_for_crossing_dial, [this, dial, hang_ups] {
      if (dial->is_wanted()) attempt(dial, hang_ups);
    });
  } else {
    dial->on_failed({ErrorCode::closed, "it is no longer in this communicator"});
  }
}

void SimNetwork::on_accepted(const std::shared_ptr<Dial>& dial, std::shared_ptr<Pipe> pipe, int hang_ups) {
  const Medium medium = medium_to(dial->job_rank);
  if (medium != Medium::rdma)
    return dial->on_linked(make_link(std::move(pipe), dial->request.geometry, medium));
  rdma_->connect(pipe, dial->request.geometry, [this, dial, pipe, hang_ups](std::shared_ptr<Link> link) {
    if (!link) return on_reply(dial, pipe, HangUp{}, hang_ups);
    if (!process_.dead() && dial->is_wanted()) dial->on_linked(std::move(link));
  });
}

void SimNetwork::answer(const std::shared_ptr<Pipe>& pipe) {
  pending_[pipe.get()] = pipe;
  pipe->read_with([this, key = pipe.get()](const Packet& packet) {
    const std::shared_ptr<Pipe> caller = pending_.extract(key).mapped();
    caller->read_with(nullptr);
    const auto* const request = std::get_if<ChannelRequest>(&packet);
    if (request == nullptr) return;
    on_offer_({*request,
               [rdma = rdma_, caller, geometry = request->geometry.mirrored(),
                medium = medium_to(request->job_rank)](ChannelVerdict verdict) -> std::shared_ptr<Link> {
                 caller->send(ChannelReply{verdict});
                 if (verdict != ChannelVerdict::accepted) return nullptr;
                 return medium == Medium::rdma ? rdma->accept(caller, geometry)
                                               : make_link(caller, geometry, medium);
               }});
  });
}

}  // namespace troupe::sim
