#include "transport/mmio/mmio_network.hpp"

#include <fmt/core.h>

#include "transport/mmio/meeting.hpp"
#include "transport/mmio/trunk.hpp"
#include "transport/rendezvous/roster.hpp"

namespace troupe::mmio {
namespace {

constexpr Seconds redial_after{0.1};

class MmioNetwork final : public Network {
 public:
  MmioNetwork(asio::io_context& io, const Ticket& ticket, const Settings& settings)
      : region_(settings.mmio_path, ticket.placement.rank, ticket.placement.size),
        desk_(region_, settings.peer_timeout),
        pulse_(io, [this] { look(); }),
        hellos_(ticket.placement.size) {
    Meeting meeting(desk_, settings.timeout, ticket.check);
    meeting.gather();
    for (int peer = 0; peer < ticket.placement.size; ++peer) {
      if (peer == rank()) continue;
      trunks_.try_emplace(peer, region_, desk_, pulse_, peer,
                          std::bind_front(&MmioNetwork::hear, this, peer));
    }
    desk_.sit();
    meeting.await_each([&](int peer) { return desk_.seated(peer); });
    swap_hellos(meeting, make_hello(ticket, settings, meeting.time_left()));
    pulse_.hurry();
  }

  [[nodiscard]] int rank() const override { return region_.rank(); }
  [[nodiscard]] const Roster& roster() const override { return roster_; }

  void accept(std::function<void(Offer)> on_offer, std::function<void(const Error&)> on_shortage) override {
    on_offer_ = std::move(on_offer);
    on_shortage_ = std::move(on_shortage);
  }

  void dial(Dial dial) override {
    // Odd from the higher rank of a pair, so that the two ends never pick the same number.
    const std::uint64_t channel = ++dials_made_ * 2 + (rank() > dial.job_rank ? 1 : 0);
    trunks_.at(dial.job_rank).send(channel, dial.request);
    dials_.emplace(channel, Dialling{std::move(dial)});
    pulse_.hurry();
  }

 private:
  struct Dialling {
    Dial dial;
    /// Set once the dials have crossed. The peer's should arrive before then.
    std::optional<Clock::time_point> again{};
  };

  // No rank judges before it has sent all its hellos, so that each can find a mismatch for itself.
  void swap_hellos(Meeting& meeting, const Hello& own) {
    hellos_[rank()] = own;
    for (auto& [peer, trunk] : trunks_) trunk.send(0, own);
    meeting.await_each([&](int peer) {
      Trunk& trunk = trunks_.at(peer);
      trunk.poll();
      if (const auto& cause = trunk.ending()) {
        throw Error(cause->code(), fmt::format("cannot greet rank {}: {}", peer, cause->what()), {peer});
      }
      return hellos_[peer].size != 0 && !trunk.has_output();
    });
    for (const Hello& hello : hellos_) check_agreement(hellos_.front(), hello);
    roster_ = make_roster(hellos_);
  }

  void hear(int peer, std::uint64_t channel, SetupMessage message) {
    auto* const hello = std::get_if<Hello>(&message);
    const auto* const request = std::get_if<ChannelRequest>(&message);
    if (hello != nullptr && hello->rank == peer && hellos_[peer].size == 0) {
      hellos_[peer] = std::move(*hello);
    } else if (request != nullptr && request->job_rank == peer && request->geometry.valid()) {
      offers_.push_back({*request, std::bind_front(&MmioNetwork::answer, this, *request, channel)});
      pass_offers_on();
    } else if (const auto* reply = std::get_if<ChannelReply>(&message)) {
      conclude(peer, channel, reply->verdict);
    } else {
      throw Error(ErrorCode::protocol, "a setup message is out of place, or asks for an oversized channel");
    }
  }

  // A peer that has joined may dial while this rank still waits for another's hello.
  void pass_offers_on() {
    if (!on_offer_) return;
    for (Offer& offer : std::exchange(offers_, {})) on_offer_(std::move(offer));
  }

  std::shared_ptr<Link> answer(const ChannelRequest& request, std::uint64_t channel, Verdict verdict) {
    Trunk& trunk = trunks_.at(request.job_rank);
    std::shared_ptr<Link> link;
    try {
      if (verdict == Verdict::accepted) link = trunk.open(channel, request.geometry.mirrored());
    } catch (const Error& error) {
      error.code() == ErrorCode::system ? on_shortage_(error) : trunk.end(error);
      verdict = Verdict::gone;
    }
    trunk.send(channel, ChannelReply{verdict});
    return link;
  }

  void conclude(int peer, std::uint64_t channel, Verdict verdict) {
    const auto found = dials_.find(channel);
    if (found == dials_.end() || found->second.dial.job_rank != peer)
      throw Error(ErrorCode::protocol, "a verdict came for no dial");
    if (verdict == Verdict::crossed) {
      found->second.again = deadline_after(redial_after);
      return;
    }
    const Dial dial = std::move(dials_.extract(found).mapped().dial);
    std::shared_ptr<Link> link;
    try {
      if (verdict != Verdict::accepted)
        throw Error(ErrorCode::closed, "it is no longer in this communicator");
      link = trunks_.at(peer).open(channel, dial.request.geometry);
    } catch (const Error& error) {
      trunks_.at(peer).hang_up(channel);
      if (dial.wanted()) dial.failed(error);
      return;
    }
    if (dial.wanted()) dial.linked(std::move(link));
  }

  void look() {
    pass_offers_on();
    for (auto& [peer, trunk] : trunks_) trunk.poll();
    try {
      if (!desk_.beat()) return;
      for (auto& [peer, trunk] : trunks_) watch(peer, trunk);
    } catch (const Error& evicted) {
      for (auto& [peer, trunk] : trunks_) trunk.end(evicted);
    }
    for (auto& [peer, trunk] : trunks_) trunk.tend();
    tend_dials();
  }

  void watch(int peer, Trunk& trunk) {
    if (trunk.ending()) return;
    const std::optional<Error> cause =
        trunk.was_cut()
            ? Error(ErrorCode::peer_silent, "it has given up on this rank, as dead, frozen or garbled")
            : desk_.absence(peer);
    if (!cause) return;
    trunk.poll();  // its last words
    trunk.end(*cause);
  }

  void tend_dials() {
    for (auto next = dials_.begin(); next != dials_.end();) {
      const auto entry = next++;
      const std::optional<Error>& ending = trunks_.at(entry->second.dial.job_rank).ending();
      if (!ending && Clock::now() < entry->second.again.value_or(Clock::time_point::max())) continue;
      Dial given_up = std::move(dials_.extract(entry).mapped().dial);
      if (given_up.wanted()) ending ? given_up.failed(*ending) : dial(std::move(given_up));
    }
  }

  Region region_;
  Desk desk_;
  Pulse pulse_;
  std::map<int, Trunk> trunks_;
  /// Of size 0 until it has come.
  std::vector<Hello> hellos_;
  Roster roster_;
  std::function<void(Offer)> on_offer_;
  std::function<void(const Error&)> on_shortage_;
  std::vector<Offer> offers_;
  std::map<std::uint64_t, Dialling> dials_;
  std::uint64_t dials_made_ = 0;
};

}  // namespace

std::unique_ptr<Network> join_in_region(asio::io_context& io, const Ticket& ticket,
                                        const Settings& settings) {
  return std::make_unique<MmioNetwork>(io, ticket, settings);
}

}  // namespace troupe::mmio
