#include "transport/rendezvous/root.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <asio/post.hpp>

#include "messages/wire.hpp"
#include "platform/os/system.hpp"
#include "transport/rendezvous/roster.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe {

Root::Root(RootAddress address, JobSecret secret, const std::string& key, const Settings& settings,
           Growth growth)
    : address_(std::move(address)),
      secret_(std::move(secret)),
      key_(derive_key(secret_.text, key)),
      has_secret_(!secret_.text.empty() || !key.empty()),
      strict_(settings.strict),
      growth_(growth),
      peer_timeout_(settings.peer_timeout) {
  if (!address_.job.empty()) claim_job_name();
  if (!address_.hosts.empty()) listen_on_tcp();
  // Rank 0 comes in this way, even where its own host cannot resolve the root's name.
  if (address_.local_name.empty()) address_.local_name = "troupe-" + random_token();
  listeners_.push_back(listen(io_, local_endpoint(address_.local_name)));
  wait_at_most(settings.timeout);
}

// Two jobs of one name would otherwise get a port each, and could swap ranks unnoticed.
void Root::claim_job_name() {
  try {
    listeners_.push_back(
        listen(io_, local_endpoint(fmt::format("troupe-{}-root-{}", geteuid(), address_.job))));
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("rank 0 {}. If another job is starting on this host with the same "
                                          "MASTER_PORT, give each its own",
                                          error.what()));
  }
}

void Root::listen_on_tcp() {
  using asio::ip::tcp;
  std::vector<std::uint16_t> ports{address_.port};
  ports.insert(ports.end(), address_.spare_ports.begin(), address_.spare_ports.end());
  for (const std::uint16_t& port : ports) {
    try {
      listeners_.push_back(listens_beyond_host(address_)
                               ? listen_on_all_addresses(io_, port)
                               : listen(io_, tcp::endpoint(*parse_ip_address(address_.hosts.front()), port)));
      break;
    } catch (const Error& error) {
      if (&port == &ports.back()) throw;
      log(LogLevel::info, fmt::format("the root takes a spare port: {}", error.what()));
    }
  }
  address_.port = ip_of(listeners_.back().local_endpoint()).value_or(tcp::endpoint()).port();
}

void Root::run(std::function<void(const Error&)> on_failure) {
  on_failure_ = std::move(on_failure);
  for (Listener& listener : listeners_) {
    serve_connections(listener, std::bind_front(&Root::receive, this), [this](const Error& cause) {
      fail({cause.code(), std::string("the root ") + cause.what()});
    });
  }
  reminder_.expires_at(deadline_after(join_warning_delay));
  reminder_.async_wait([this](asio::error_code) {
    if (concluded_ || guests_.empty() || growth_.size > 0) return;
    log(LogLevel::warn, fmt::format("still waiting for {} to join", list_ranks(missing())));
  });
  keep_time();
  io_.run();
}

void Root::give_up(const Error& cause) {
  asio::post(io_, [this, cause] { fail(cause); });
}

Async<> Root::verify(Guest& guest, std::unique_ptr<UnverifiedConnection> unverified) {
  Socket& socket = guest.socket;
  unverified->watch(socket);
  // A rank that has been admitted does not dial again, so it must be safe from being dropped by then.
  const std::function<void()> on_proof = [&] {
    if (has_secret_ || !is_another_user(socket)) unverified.reset();
  };
  const SocketTimeout limit(socket, peer_timeout_);
  const std::string from = describe(socket.remote_endpoint());
  try {
    const HandshakeClaim ours{job_digest(address_)};
    co_await handshake_as_listener(socket, key_, ours, on_proof);
  } catch (const WrongKey& error) {
    const bool may_be_ours =
        !secret_.path.empty() && growth_.size == 0 && error.claim.user == geteuid() && error.claim.rank >= 0;
    if (may_be_ours && !refusal_) refusal_ = {error.claim.rank, from, stopwatch_.elapsed()};
    throw;
  }
  guest.hello = expect<Hello>(co_await read_message(socket));
  try {
    // Only now, so that the rank makes the same check while this end is open.
    if (!has_secret_) require_same_user(socket);
  } catch (const Error& error) {
    write_message_now(socket, Fault{error.code(), std::string("the root says that ") + error.what(), {}});
    throw;
  }
}

// Hosts that share no home folder each make a default secret of their own, and such a job can never form.
// Anyone can fake a claim, so this never ends a job whose secret was set, or one whose rank does come.
void Root::check_refusal() {
  constexpr Seconds time_for_the_real_rank{5};
  if (!refusal_ || guests_.empty()) return;
  const int rank = refusal_->rank;
  if (rank >= guests_.front()->hello.size || by_rank_.contains(rank)) return refusal_.reset();
  if (stopwatch_.elapsed() - refusal_->time < time_for_the_real_rank) return;
  fail({ErrorCode::access_denied,
        fmt::format("rank {}, at {}, has another secret than rank 0. {}", rank, refusal_->from,
                    secret_sharing_advice(secret_)),
        {rank}});
}

Async<> Root::receive(Socket socket, std::unique_ptr<UnverifiedConnection> unverified) {
  const auto guest = std::make_shared<Guest>(Guest{std::move(socket)});
  ++connections_;
  co_await verify(*guest, std::move(unverified));
  if (!takes(*guest)) {
    --connections_;
    co_return;
  }
  const Hello& hello = guest->hello;
  if (hello.size > max_ranks || hello.rank < 0 || hello.rank >= hello.size) {
    throw Error(ErrorCode::protocol,
                fmt::format("a process claims to be rank {} of {}", hello.rank, hello.size));
  }
  guest->nearby = is_same_host(guest->socket);
  // Machines cloned from one snapshot report the same identity, but not the same address.
  const auto remote = ip_of(guest->socket.remote_endpoint());
  if (remote && !guest->nearby) guest->hello.host += remote->address().to_string();
  if (failure_) write_message_now(guest->socket, *failure_);
  if (concluded_) co_return;

  try {
    admit(guest);
    // Reading from now on also shows a rank that dies while it waits for the others.
    guest->address = expect<PeerAddress>(co_await read_message(guest->socket));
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
  for (const auto& [rank, guest] : by_rank_)
    roster.ranks[rank].address = guest->address.value_or(PeerAddress());
  conclude(roster);
}

// The least patient rank sets the deadline, so that all of them hear who is missing.
void Root::wait_at_most(Seconds time) { deadline_ = std::min(deadline_, stopwatch_.elapsed() + time); }

void Root::keep_time() {
  check_refusal();
  const Seconds left = deadline_ - stopwatch_.elapsed();
  if (left <= Seconds::zero()) fail(overdue(deadline_));
  if (concluded_) return;
  timer_.expires_at(deadline_after(std::min(left, Stopwatch::interval)));
  timer_.async_wait([this](asio::error_code error) {
    if (!error && !concluded_) keep_time();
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
                  "TROUPE_TIMEOUT{}",
                  list_ranks(ranks), waited.count(), address_.remedy.empty() ? "" : "; " + address_.remedy),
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
    const auto limit = std::make_shared<SocketTimeout>(guest->socket, peer_timeout_);
    launch(io_, write_message(guest->socket, encoded), [writing, limit](const std::exception_ptr&) {});
  }
}

// A rank that is still shaking hands would blame the root, unless it is told why the job failed.
void Root::stop() {
  const bool untold = failure_ && connections_ > guests_.size();
  timer_.expires_after(std::chrono::milliseconds(untold ? 500 : 0));
  timer_.async_wait([this](asio::error_code) { io_.stop(); });
}

}  // namespace troupe
