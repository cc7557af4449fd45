#include "transport/rendezvous/root.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <asio/post.hpp>

#include "messages/wire.hpp"
#include "platform/system.hpp"
#include "transport/rendezvous/roster.hpp"
#include "transport/sockets/handshake.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe {

Root::Root(RootAddress address, const std::string& key, const Settings& settings, Growth growth)
    : address_(std::move(address)),
      key_(derive_key(settings.secret, key)),
      has_secret_(!settings.secret.empty() || !key.empty()),
      strict_(settings.strict),
      growth_(growth),
      peer_timeout_(settings.peer_timeout) {
  if (!address_.hosts.empty()) listen_on_tcp();
  // Rank 0 comes in this way, even where its own host cannot resolve the root's name.
  if (address_.local_name.empty()) address_.local_name = "troupe-" + random_token();
  listeners_.push_back(listen(io_, local_endpoint(address_.local_name)));
  wait_at_most(settings.timeout);
}

// A host's own name often resolves to loopback there and to a real address elsewhere, so only an address
// that is loopback for everyone keeps the listener off the network.
void Root::listen_on_tcp() {
  const std::string& host = address_.hosts.front();
  asio::error_code not_an_address;
  const auto ip = asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, not_an_address);
  const bool wide = not_an_address || !ip.is_loopback();
  listeners_.push_back(wide ? listen_wide(io_, address_.port)
                            : listen(io_, asio::ip::tcp::endpoint(ip, address_.port)));
  address_.port = ip_of(listeners_.back().local_endpoint()).value_or(asio::ip::tcp::endpoint()).port();

  static std::atomic_flag warned;
  if (wide && !has_secret_ && !warned.test_and_set()) {
    log(LogLevel::warn,
        fmt::format("listening on port {} of every address with no secret, so anyone who can reach "
                    "it can join the job. Set TROUPE_SECRET to the same text on every rank",
                    address_.port));
  }
}

void Root::run(std::function<void(const Error&)> on_failure) {
  on_failure_ = std::move(on_failure);
  for (Listener& listener : listeners_) {
    serve_connections(
        listener, [this](Socket socket) { return receive(std::move(socket)); },
        [this](const Error& cause) { fail({cause.code(), std::string("the root ") + cause.what()}); });
  }
  reminder_.expires_at(deadline_after(quiet_join));
  reminder_.async_wait([this](asio::error_code) {
    if (concluded_ || guests_.empty() || growth_.size > 0) return;
    log(LogLevel::warn, fmt::format("still waiting for {} to join", list_ranks(missing())));
  });
  io_.run();
}

void Root::give_up(const Error& cause) {
  asio::post(io_, [this, cause] { fail(cause); });
}

Async<> Root::receive(Socket socket) {
  const auto guest = std::make_shared<Guest>(Guest{std::move(socket)});
  ++connections_;
  {
    const TimeLimit limit(guest->socket, peer_timeout_);
    co_await shake_hands_as_listener(guest->socket, key_);
    guest->hello = expect<Hello>(co_await read_message(guest->socket));
    // Only now, so that the rank makes the same check while this end is open, and can say what is wrong.
    if (!has_secret_) require_same_user(guest->socket);
  }
  if (!takes(*guest)) {
    --connections_;
    co_return;
  }
  const Hello& hello = guest->hello;
  if (hello.size > most_ranks || hello.rank < 0 || hello.rank >= hello.size) {
    throw Error(ErrorCode::protocol,
                fmt::format("a process claims to be rank {} of {}", hello.rank, hello.size));
  }
  guest->nearby = is_nearby(guest->socket);
  // Machines cloned from one snapshot report the same identity, but not the same address.
  const auto remote = ip_of(guest->socket.remote_endpoint());
  if (remote && !guest->nearby) guest->hello.host += remote->address().to_string();
  if (failure_) write_message_now(guest->socket, *failure_);
  if (concluded_) co_return;

  try {
    admit(guest);
    // Reading from now on also shows a rank that dies while it waits for the others.
    guest->address = expect<Address>(co_await read_message(guest->socket));
    if (++addresses_ == static_cast<std::size_t>(hello.size)) send_roster();
  } catch (const Error& error) {
    if (!forgets(guest)) fail(error);
  } catch (const std::system_error&) {
    if (forgets(guest)) co_return;
    fail({ErrorCode::peer_lost,
          fmt::format("rank {} died or gave up while joining", hello.rank),
          {hello.rank}});
  }
}

// Gives a newcomer the lowest free rank. One that is sent away without a word tries again.
bool Root::takes(Guest& guest) {
  Hello& hello = guest.hello;
  const auto refuse = [&](const char* why) {
    write_message_now(guest.socket, Fault{ErrorCode::mismatch, why, {}});
    return false;
  };
  if (hello.rank >= 0) {
    if (hello.veterans == growth_.veterans) return true;
    return refuse(hello.veterans == 0
                      ? "the job at that root is running already; use from_running_job to join it"
                      : "another job meets at that root");
  }
  if (growth_.size == 0 || concluded_) return false;
  if (hello.strict != strict_) return refuse("the running job and this process disagree on strict mode");
  hello.size = growth_.size;
  for (hello.rank = growth_.veterans; by_rank_.contains(hello.rank);) ++hello.rank;
  return hello.rank < growth_.size;
}

// Until everyone is there, another newcomer can take the place of one that left.
bool Root::forgets(const std::shared_ptr<Guest>& guest) {
  if (growth_.size == 0 || guest->hello.rank < growth_.veterans || welcomed_ || concluded_) return false;
  by_rank_.erase(guest->hello.rank);
  std::erase(guests_, guest);
  --connections_;
  return true;
}

void Root::admit(const std::shared_ptr<Guest>& guest) {
  const Hello& hello = guest->hello;
  guests_.push_back(guest);
  check_agreement(guests_.front()->hello, hello);
  if (!by_rank_.emplace(hello.rank, guest.get()).second) {
    throw Error(
        ErrorCode::mismatch,
        fmt::format("two processes claim to be rank {}. Give each its own rank, and each job its own root",
                    hello.rank),
        {hello.rank});
  }
  if (growth_.size == 0 || hello.rank < growth_.veterans) wait_at_most(Seconds(hello.patience));
  if (by_rank_.size() == static_cast<std::size_t>(hello.size)) welcome_all();
}

void Root::welcome_all() {
  // The ranks' next job may meet at the same address.
  for (Listener& listener : listeners_) listener.close();
  const bool spans_hosts = std::ranges::any_of(guests_, [&](const auto& guest) {
    return !guest->nearby || guest->hello.host != guests_.front()->hello.host;
  });
  welcomed_ = true;
  // Nothing else watches a newcomer yet, and a grow may have no deadline.
  if (growth_.size > 0) wait_at_most(peer_timeout_);
  const std::string token = random_token();
  for (const auto& guest : guests_) {
    try {
      const Hello& hello = guest->hello;
      write_message_now(guest->socket, Welcome{token, spans_hosts, hello.rank, hello.size});
    } catch (const std::system_error&) {
      guest->socket.close();  // its own reader names it
    }
  }
}

void Root::send_roster() {
  std::vector<Hello> hellos;
  hellos.reserve(by_rank_.size());
  for (const auto& [rank, guest] : by_rank_) hellos.push_back(guest->hello);
  Roster roster = make_roster(hellos);
  for (const auto& [rank, guest] : by_rank_) roster.ranks[rank].address = guest->address.value_or(Address());
  conclude(roster);
}

// The least patient rank sets the deadline, so that all of them hear who is missing.
void Root::wait_at_most(Seconds time) {
  if (deadline_after(time) >= deadline_.expiry()) return;
  deadline_.expires_at(deadline_after(time));
  deadline_.async_wait([this](asio::error_code error) {
    if (!error) fail(overdue(deadline_.expiry() - opened_));
  });
}

Error Root::overdue(Seconds waited) const {
  std::vector<int> ranks = missing();
  const auto absent_newcomers =
      std::ranges::count_if(ranks, [&](int rank) { return rank >= growth_.veterans; });
  if (growth_.size > 0 && absent_newcomers == std::ssize(ranks)) {
    return {ErrorCode::timeout, fmt::format("grow: {} of {} new processes {} {} within {:.1f} s",
                                            absent_newcomers, growth_.size - growth_.veterans,
                                            welcomed_ ? "did not finish joining at" : "did not come to",
                                            describe(address_), waited.count())};
  }
  if (growth_.size > 0) ranks.resize(ranks.size() - absent_newcomers);
  return {
      ErrorCode::timeout,
      fmt::format("{} did not join within {:.1f} s. Check that each was started with the same root, or raise "
                  "TROUPE_TIMEOUT",
                  list_ranks(ranks), waited.count()),
      ranks};
}

std::vector<int> Root::missing() const {
  std::vector<int> ranks;
  const int size = guests_.empty() ? 0 : guests_.front()->hello.size;
  for (int rank = 0; rank < size; ++rank) {
    if (!by_rank_.contains(rank) || (welcomed_ && !by_rank_.at(rank)->address)) ranks.push_back(rank);
  }
  return ranks;
}

void Root::fail(const Error& cause) { conclude(Fault::of(cause)); }

void Root::conclude(const SetupMessage& message) {
  if (std::exchange(concluded_, true)) return;
  if (const auto* fault = std::get_if<Fault>(&message)) failure_ = *fault;
  if (failure_ && on_failure_) on_failure_(failure_->error());
  for (Listener& listener : listeners_) listener.close();
  // The root ends with the last of these writes, or when a frozen rank has had its time.
  const std::shared_ptr<void> writing(nullptr, [this](void*) { stop(); });
  const std::string encoded = encode(message);
  for (const auto& guest : guests_) {
    const auto limit = std::make_shared<TimeLimit>(guest->socket, peer_timeout_);
    launch(io_, write_message(guest->socket, encoded), [writing, limit](const std::exception_ptr&) {});
  }
}

// A rank that is still shaking hands would blame the root, unless it is told why the job failed.
void Root::stop() {
  const bool untold = failure_ && connections_ > guests_.size();
  deadline_.expires_after(std::chrono::milliseconds(untold ? 500 : 0));
  deadline_.async_wait([this](asio::error_code) { io_.stop(); });
}

}  // namespace troupe
