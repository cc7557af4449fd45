#include "transport/mmio/mmio_network.hpp"

#include <fmt/core.h>

#include "transport/mmio/multiplexer.hpp"
#include "transport/mmio/rendezvous.hpp"
#include "transport/rendezvous/roster.hpp"

namespace troupe::mmio {
namespace {

constexpr Seconds redial_after{0.1};

class MmioNetwork final : public Network {
 public:
  MmioNetwork(asio::io_context& io, const JoinRequest& join_request, const Settings& settings)
      : region_(region_path(settings), join_request.placement.rank, join_request.placement.size),
        control_block_(region_, settings.peer_timeout),
        poll_timer_(io, [this] { on_timer(); }),
        hellos_(join_request.placement.size) {
    Rendezvous rendezvous(control_block_, settings, join_request.check);
    rendezvous.await_all_running();
    for (int peer = 0; peer < join_request.placement.size; ++peer) {
      if (peer == rank()) continue;
      multiplexers_.try_emplace(peer, region_, control_block_, poll_timer_, peer,
                                std::bind_front(&MmioNetwork::on_setup_message, this, peer));
    }
    control_block_.mark_ready();
    rendezvous.await_each([&](int peer) { return control_block_.is_ready(peer); });
    exchange_hellos(rendezvous, make_hello(join_request, settings, rendezvous.time_left()));
    poll_timer_.reset_backoff();
  }

  [[nodiscard]] int rank() const override { return region_.rank(); }
  [[nodiscard]] const Roster& roster() const override { return roster_; }

  void accept(std::function<void(ChannelOffer)> on_offer,
              std::function<void(const Shortage&)> on_shortage) override {
    on_offer_ = std::move(on_offer);
    on_shortage_ = std::move(on_shortage);
  }

  void dial(Dial dial) override {
    // The higher rank of a pair picks odd numbers and the lower rank even ones, so that they never clash.
    const std::uint64_t channel = ++dials_made_ * 2 + (rank() > dial.job_rank ? 1 : 0);
    multiplexers_.at(dial.job_rank).send(channel, dial.request);
    dials_.emplace(channel, PendingDial{std::move(dial)});
    poll_timer_.reset_backoff();
  }

 private:
  struct PendingDial {
    Dial dial;
    /// Set if both ends dialled at once. The peer's request should arrive before this time.
    std::optional<Clock::time_point> retry_at{};
  };

  // A rank checks for a mismatch only after it has sent all its hellos, so that every rank can find the
  // mismatch for itself.
  void exchange_hellos(Rendezvous& rendezvous, const Hello& own) {
    hellos_[rank()] = own;
    for (auto& [peer, multiplexer] : multiplexers_) multiplexer.send(0, own);
    rendezvous.await_each([&](int peer) {
      Multiplexer& multiplexer = multiplexers_.at(peer);
      multiplexer.poll();
      if (const auto& cause = multiplexer.end_cause()) {
        throw Error(cause->code(), fmt::format("cannot greet rank {}: {}", peer, cause->what()), {peer});
      }
      return hellos_[peer].size != 0 && !multiplexer.has_output();
    });
    for (const Hello& hello : hellos_) check_agreement(hellos_.front(), hello);
    roster_ = make_roster(hellos_);
  }

  void on_setup_message(int peer, std::uint64_t channel, SetupMessage message) {
    auto* const hello = std::get_if<Hello>(&message);
    const auto* const request = std::get_if<ChannelRequest>(&message);
    if (hello != nullptr && hello->rank == peer && hellos_[peer].size == 0) {
      hellos_[peer] = std::move(*hello);
    } else if (request != nullptr && request->job_rank == peer && request->geometry.valid()) {
      offers_.push_back({*request, std::bind_front(&MmioNetwork::answer, this, *request, channel)});
      deliver_offers();
    } else if (const auto* reply = std::get_if<ChannelReply>(&message)) {
      on_reply(peer, channel, reply->verdict);
    } else {
      throw Error(ErrorCode::protocol, "a setup message is out of place, or asks for an oversized channel");
    }
  }

  // Offers are queued until `accept`, because a peer that has finished joining may dial while this rank still
  // waits for another rank's hello.
  void deliver_offers() {
    if (!on_offer_) return;
    for (ChannelOffer& offer : std::exchange(offers_, {})) on_offer_(std::move(offer));
  }

  std::shared_ptr<Link> answer(const ChannelRequest& request, std::uint64_t channel, ChannelVerdict verdict) {
    Multiplexer& multiplexer = multiplexers_.at(request.job_rank);
    std::shared_ptr<Link> link;
    try {
      if (verdict == ChannelVerdict::accepted) link = multiplexer.open(channel, request.geometry.mirrored());
    } catch (const Error& error) {
      error.code() == ErrorCode::system ? on_shortage_({error}) : multiplexer.end(error);
      verdict = ChannelVerdict::gone;
    }
    multiplexer.send(channel, ChannelReply{verdict});
    return link;
  }

  void on_reply(int peer, std::uint64_t channel, ChannelVerdict verdict) {
    const auto found = dials_.find(channel);
    if (found == dials_.end() || found->second.dial.job_rank != peer)
      throw Error(ErrorCode::protocol, "a verdict came for no dial");
    if (verdict == ChannelVerdict::crossed) {
      found->second.retry_at = deadline_after(redial_after);
      return;
    }
    const Dial dial = std::move(dials_.extract(found).mapped().dial);
    std::shared_ptr<Link> link;
    try {
      if (verdict != ChannelVerdict::accepted)
        throw Error(ErrorCode::closed, "it is no longer in this communicator");
      link = multiplexers_.at(peer).open(channel, dial.request.geometry);
    } catch (const Error& error) {
      multiplexers_.at(peer).hang_up(channel);
      if (dial.is_wanted()) dial.on_failed(error);
      return;
    }
    if (dial.is_wanted()) dial.on_linked(std::move(link));
  }

  void on_timer() {
    deliver_offers();
    for (auto& [peer, multiplexer] : multiplexers_) multiplexer.poll();
    try {
      if (!control_block_.beat()) return;
      for (auto& [peer, multiplexer] : multiplexers_) check_peer(peer, multiplexer);
    } catch (const Error& evicted) {
      for (auto& [peer, multiplexer] : multiplexers_) multiplexer.end(evicted);
    }
    for (auto& [peer, multiplexer] : multiplexers_) multiplexer.update_links();
    retry_or_fail_dials();
  }

  void check_peer(int peer, Multiplexer& multiplexer) {
    if (multiplexer.end_cause()) return;
    const std::optional<Error> cause =
        multiplexer.peer_disconnected()
            ? Error(ErrorCode::peer_silent, "it has given up on this rank, as dead, frozen or garbled")
            : control_block_.failure_of(peer);
    if (!cause) return;
    multiplexer.poll();  // delivers what the peer sent before it failed
    multiplexer.end(*cause);
  }

  void retry_or_fail_dials() {
    for (auto next = dials_.begin(); next != dials_.end();) {
      const auto entry = next++;
      const std::optional<Error>& end_cause = multiplexers_.at(entry->second.dial.job_rank).end_cause();
      if (!end_cause && Clock::now() < entry->second.retry_at.value_or(Clock::time_point::max())) continue;
      Dial expired = std::move(dials_.extract(entry).mapped().dial);
      if (expired.is_wanted()) end_cause ? expired.on_failed(*end_cause) : dial(std::move(expired));
    }
  }

  Region region_;
  ControlBlock control_block_;
  PollTimer poll_timer_;
  std::map<int, Multiplexer> multiplexers_;
  /// By rank. A hello's `size` is 0 until it has arrived.
  std::vector<Hello> hellos_;
  Roster roster_;
  std::function<void(ChannelOffer)> on_offer_;
  std::function<void(const Shortage&)> on_shortage_;
  std::vector<ChannelOffer> offers_;
  std::map<std::uint64_t, PendingDial> dials_;
  std::uint64_t dials_made_ = 0;
};

}  // namespace

std::unique_ptr<Network> join_in_region(asio::io_context& io, const JoinRequest& join_request,
                                        const Settings& settings) {
  return std::make_unique<MmioNetwork>(io, join_request, settings);
}

}  // namespace troupe::mmio
