#include "transport/tcp/reconnector.hpp"

#include <fmt/core.h>

#include "messages/stopwatch.hpp"
#include "platform/os/log.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe {

using namespace std::chrono_literals;

struct Reconnector::Patient {
  /// Null unless the link waits for a connection.
  [[nodiscard]] std::shared_ptr<SocketLink> cut_link() const {
    auto found = link.lock();
    return found && found->is_cut() ? found : nullptr;
  }

  void give_up(const Error& cause) const {
    if (const auto found = cut_link()) found->end(cause);
  }

  std::weak_ptr<SocketLink> link;
  ChannelKey key;
  int peer;
  asio::steady_timer timer;
  Stopwatch outage{};
  std::uint64_t attempt = 0;
  bool mending = false;
};

Reconnector::Reconnector(asio::io_context& io, int rank, Seconds patience, Call call)
    : io_(io), rank_(rank), patience_(patience), call_(std::move(call)) {}

void Reconnector::add_link(const std::shared_ptr<SocketLink>& link, const ChannelKey& key, int peer) {
  std::erase_if(patients_, [](const auto& entry) { return entry.second.expired(); });
  const auto patient = std::make_shared<Patient>(Patient{link, key, peer, asio::steady_timer(io_)});
  if (!patients_.emplace(key, patient).second) return;
  link->enable_reconnection([this, patient](const Error& cause) { begin(patient, cause); });
}

void Reconnector::begin(const std::shared_ptr<Patient>& patient, const Error& cause) {
  patient->outage = {};
  const Error silence(ErrorCode::peer_silent,
                      fmt::format("{}, and it could not be reached again in {} s, the TROUPE_PEER_TIMEOUT",
                                  cause.what(), patience_.count()));
  time_outage(patient, silence);
  if (std::exchange(patient->mending, true)) return;
  launch(io_, mend(patient, cause), [patient](const std::exception_ptr& thrown) {
    if (!thrown) return;
    patient->mending = false;
    patient->give_up(as_error(thrown));
  });
}

void Reconnector::time_outage(const std::shared_ptr<Patient>& patient, const Error& silence) {
  if (patient->outage.elapsed() >= patience_) return patient->give_up(silence);
  patient->timer.expires_at(deadline_after(Stopwatch::interval));
  patient->timer.async_wait([this, weak = std::weak_ptr(patient), silence](asio::error_code error) {
    const auto found = weak.lock();
    if (!error && found && found->cut_link()) time_outage(found, silence);
  });
}

Async<> Reconnector::mend(std::shared_ptr<Patient> patient, Error cause) {
  for (Seconds delay = 100us; patient->cut_link(); delay = std::min<Seconds>(2 * delay, 100ms)) {
    bool unknown_there = false;
    try {
      const ChannelVerdict verdict = co_await redial(patient);
      unknown_there = verdict == ChannelVerdict::gone;
    } catch (const std::system_error& error) {
      log(LogLevel::info, fmt::format("rank {} dials rank {} again: {}", rank_, patient->peer, error.what()));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::system) throw;
      // What answers with another key has taken over the port of a dead rank.
      if (error.code() != ErrorCode::peer_silent) {
        throw Error(
            ErrorCode::peer_lost,
            fmt::format("{}, and a new connection was refused; a firewall can also do that", cause.what()));
      }
    }
    if (const auto link = patient->cut_link(); link && unknown_there) {
      if (link->position().notices == 0)
        throw Error(ErrorCode::closed, "it is no longer in this communicator");
      throw Error(ErrorCode::peer_silent,
                  fmt::format("{}, and it has given the connection up", cause.what()));
    }
    if (patient->cut_link()) co_await pause(io_, delay);
  }
  patient->mending = false;
}

ReconnectMessage Reconnector::describe(const Patient& patient, const SocketLink& link) const {
  return {{patient.key, link.flow_control().geometry(), rank_}, patient.attempt, link.position()};
}

Async<ChannelVerdict> Reconnector::redial(std::shared_ptr<Patient> patient) {
  Socket socket = co_await call_(patient->peer);
  const SocketTimeout limit(socket, patience_);
  if (!patient->cut_link()) co_return ChannelVerdict::accepted;
  const bool leads = rank_ < patient->peer;
  if (leads) ++patient->attempt;
  write_message_now(socket, describe(*patient, *patient->cut_link()));
  SetupMessage reply = co_await read_message(socket);
  if (!leads || std::holds_alternative<ChannelReply>(reply)) co_return expect<ChannelReply>(reply).verdict;
  if (const auto link = patient->cut_link()) {
    link->resume(std::move(socket), expect<ReconnectMessage>(reply).position);
    log(LogLevel::info, fmt::format("rank {} has reopened a connection to rank {}", rank_, patient->peer));
  }
  co_return ChannelVerdict::accepted;
}

void Reconnector::on_request(Socket socket, const ReconnectMessage& message) {
  const auto known = patients_.find(message.request.key.mirrored());
  const auto patient = known == patients_.end() ? nullptr : known->second.lock();
  const auto link = patient ? patient->link.lock() : nullptr;
  if (!link || link->ended() || patient->peer != message.request.job_rank)
    return write_message_now(socket, ChannelReply{ChannelVerdict::gone});

  const bool leads = rank_ < patient->peer;
  const bool is_news = leads ? message.attempt == patient->attempt : message.attempt > patient->attempt;
  if (is_news && !link->is_cut()) link->cut({ErrorCode::peer_lost, "its connection was reset"});
  if (leads || !is_news) return write_message_now(socket, ChannelReply{ChannelVerdict::crossed});
  patient->attempt = message.attempt;
  write_message_now(socket, describe(*patient, *link));
  link->resume(std::move(socket), message.position);
}

}  // namespace troupe
