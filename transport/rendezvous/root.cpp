#include "transport/rendezvous/root.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <asio/post.hpp>

#include "messages/communicator_id.hpp"
#include "messages/wire.hpp"
#include "platform/os/system.hpp"
#include "transport/rendezvous/round_trip.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe {

Root::Root(RootAddress address, JobSecret secret, const std::string& key, const Settings& settings,
           Growth growth)
    : address_(std::move(address)),
      secret_(std::move(secret)),
      key_(derive_key(secret_.text, key)),
      has_secret_(!secret_.text.empty() || !key.empty()),
      encryption_(settings.encryption),
      strict_(settings.strict),
      growth_(growth),
      peer_timeout_(settings.peer_timeout),
      advice_(
          fmt::format("Check that each {}, or raise {}",
                      key.empty() ? "was started with the same root" : "is running and can reach the others",
                      settings.timeout_name())) {
  if (!address_.job.empty()) claim_job_name();
  if (!address_.hosts.empty()) listen_on_tcp();
  // Rank 0 connects through this Unix socket, which works even if its host cannot resolve the root's name.
  if (address_.local_name.empty()) address_.local_name = "troupe-" + random_token();
  listeners_.push_back(listen(io_, local_endpoint(address_.local_name)));
  shorten_deadline(settings.timeout);
}

// Binding the job's name fails if another job with that name is starting on this host. Otherwise the two
// would each get a port, and could take each other's ranks unnoticed.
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
    serve_connections(listener, std::bind_front(&Root::on_connection, this), [this](const Error& cause) {
      fail({cause.code(), std::string("the root ") + cause.what()});
    });
  }
  reminder_.expires_at(deadline_after(join_warning_delay));
  reminder_.async_wait([this](asio::error_code) {
    if (finished_ || clients_.empty() || growth_.size > 0) return;
    log(LogLevel::warn, fmt::format("still waiting for {} to join", list_ranks(missing_ranks())));
  });
  check_deadline();
  io_.run();
}

void Root::abort(const Error& cause) {
  asio::post(io_, [this, cause] { fail(cause); });
}

Async<> Root::authenticate(Client& client, std::unique_ptr<UnverifiedConnection> unverified) {
  Socket& socket = client.stream.socket();
  unverified->watch(socket);
  // A rank does not dial again once its handshake has succeeded. Its connection must therefore stop counting
  // as unverified, and so as one that may be dropped, before the rank learns of the success.
  const std::function<void()> on_proof = [&] {
    if (has_secret_ || !is_another_user(socket)) unverified.reset();
  };
  const SocketTimeout timeout(socket, peer_timeout_);
  const std::string from = describe(socket.remote_endpoint());
  try {
    const HandshakeClaim ours{job_digest(address_)};
    co_await handshake_as_listener(client.stream, key_, encryption_, ours, on_proof);
  } catch (const WrongKey& error) {
    const bool may_be_ours =
        !secret_.path.empty() && growth_.size == 0 && error.claim.user == geteuid() && error.claim.rank >= 0;
    if (may_be_ours && !wrong_secret_) wrong_secret_ = {error.claim.rank, from, stopwatch_.elapsed()};
    throw;
  }
  client.hello = expect<Hello>(co_await read_message(client.stream));
  try {
    // This check comes after the hello, so that the rank can make the same check while this end is still
    // open.
    if (!has_secret_) require_same_user(socket);
  } catch (const Error& error) {
    write_message_now(client.stream,
                      Fault{error.code(), std::string("the root says that ") + error.what(), {}});
    throw;
  }
}

// Hosts that share no home folder each make a different default secret, and such a job can never form, so it
// is failed early. But any stranger can claim to be a rank with the wrong secret. So this never fails a job
// whose secret was set explicitly, or one whose real rank does arrive in time.
void Root::check_wrong_secret() {
  constexpr Seconds time_for_the_real_rank{5};
  if (!wrong_secret_ || clients_.empty()) return;
  const int rank = wrong_secret_->rank;
  if (rank >= clients_.front()->hello.size || by_rank_.contains(rank)) return wrong_secret_.reset();
  if (stopwatch_.elapsed() - wrong_secret_->time < time_for_the_real_rank) return;
  fail({ErrorCode::access_denied,
        fmt::format("rank {}, at {}, has another secret than rank 0. {}", rank, wrong_secret_->from,
                    secret_sharing_advice(secret_)),
        {rank}});
}

Async<> Root::on_connection(Socket socket, std::unique_ptr<UnverifiedConnection> unverified) {
  const auto client = std::make_shared<Client>(Client{Stream(std::move(socket))});
  ++connection_count_;
  co_await authenticate(*client, std::move(unverified));
  if (!assign_rank(*client)) {
    --connection_count_;
    co_return;
  }
  const Hello& hello = client->hello;
  if (hello.size > max_ranks || hello.rank < 0 || hello.rank >= hello.size) {
    throw Error(ErrorCode::protocol,
                fmt::format("a process claims to be rank {} of {}", hello.rank, hello.size));
  }
  client->is_on_this_host = is_same_host(client->stream.socket());
  // Machines that were cloned from one snapshot report the same identity, so their IP addresses are added to
  // it.
  const auto remote = ip_of(client->stream.socket().remote_endpoint());
  if (remote && !client->is_on_this_host) client->hello.host += remote->address().to_string();
  if (remote) client->round_trip = min_round_trip(client->stream.socket().native_handle());
  if (failure_) write_message_now(client->stream, *failure_);
  if (finished_) co_return;

  try {
    admit(client);
    // The address comes only after the Welcome, but starting to read now also detects a rank that dies
    // meanwhile.
    client->address = expect<PeerAddress>(co_await read_message(client->stream));
    if (++address_count_ == static_cast<std::size_t>(hello.size)) send_roster();
  } catch (const Error& error) {
    if (!drop_newcomer(client)) fail(error);
  } catch (const std::system_error&) {
    if (drop_newcomer(client)) co_return;
    fail({ErrorCode::peer_lost,
          fmt::format("rank {} died or gave up while joining", hello.rank),
          {hello.rank}});
  }
}

// Returns whether the client belongs in this job. A newcomer, which is a process that asks to join a running
// job, gets the lowest free rank. If there is none, it is dropped without a message, and tries again.
bool Root::assign_rank(Client& client) {
  Hello& hello = client.hello;
  const auto refuse = [&](const char* why) {
    write_message_now(client.stream, Fault{ErrorCode::mismatch, why, {}});
    return false;
  };
  if (hello.rank >= 0) {
    if (hello.members_before_grow == growth_.old_size) return true;
    return refuse(hello.members_before_grow == 0
                      ? "the job at that root is running already; use from_running_job to join it"
                      : "another job meets at that root");
  }
  if (growth_.size == 0 || finished_) return false;
  if (hello.strict != strict_) return refuse("the running job and this process disagree on strict mode");
  hello.size = growth_.size;
  for (hello.rank = growth_.old_size; by_rank_.contains(hello.rank);) ++hello.rank;
  return hello.rank < growth_.size;
}

// Forgets a newcomer whose connection has failed, and returns whether it did. Until the Welcome is sent,
// another newcomer can take its place.
bool Root::drop_newcomer(const std::shared_ptr<Client>& client) {
  if (growth_.size == 0 || client->hello.rank < growth_.old_size || welcomed_ || finished_) return false;
  by_rank_.erase(client->hello.rank);
  std::erase(clients_, client);
  --connection_count_;
  return true;
}

void Root::admit(const std::shared_ptr<Client>& client) {
  const Hello& hello = client->hello;
  clients_.push_back(client);
  check_agreement(clients_.front()->hello, hello);
  if (!by_rank_.emplace(hello.rank, client.get()).second) {
    throw Error(
        ErrorCode::mismatch,
        fmt::format("two processes claim to be rank {}. Give each its own rank, and each job its own root",
                    hello.rank),
        {hello.rank});
  }
  if (growth_.size == 0 || hello.rank < growth_.old_size) shorten_deadline(Seconds(hello.time_left));
  if (by_rank_.size() == static_cast<std::size_t>(hello.size)) welcome_all();
}

std::vector<Hello> Root::hellos() const {
  std::vector<Hello> in_order;
  in_order.reserve(by_rank_.size());
  for (const auto& [rank, client] : by_rank_) in_order.push_back(client->hello);
  return in_order;
}

void Root::welcome_all() {
  // Free the address now, since the same ranks may start their next job at it.
  for (Listener& listener : listeners_) listener.close();
  const bool spans_hosts = std::ranges::any_of(clients_, [&](const auto& client) {
    return !client->is_on_this_host || client->hello.host != clients_.front()->hello.host;
  });
  welcomed_ = true;
  // Nothing else would notice a frozen newcomer yet, and a grow may have no deadline of its own.
  if (growth_.size > 0) shorten_deadline(peer_timeout_);
  const std::string token = random_token();
  common_job_ = find_common_job(hellos());
  const std::uint64_t communicator = joined_communicator_id(std::hash<std::string>()(random_token()));
  for (const auto& client : clients_) {
    try {
      const Hello& hello = client->hello;
      const SharedJob shared = common_job_.ranks.empty()
                                   ? SharedJob()
                                   : SharedJob{common_job_.job, common_job_.ranks[hello.rank], communicator};
      write_message_now(client->stream, Welcome{token, spans_hosts, hello.rank, hello.size, shared});
    } catch (const std::system_error&) {
      client->stream.socket().close();  // the coroutine that reads from this client then reports it
    }
  }
}

void Root::send_roster() {
  Roster roster = make_roster(hellos());
  std::vector<Seconds> round_trips;
  for (const auto& [rank, client] : by_rank_) {
    roster.ranks[rank].address = client->address.value_or(PeerAddress());
    round_trips.push_back(client->round_trip);
  }
  roster.round_trip = job_round_trip(roster, round_trips).count();
  roster.job = random_token();
  roster.shared_ranks = common_job_.ranks;
  finish_with(roster);
}

// The rank with the shortest timeout sets the deadline, so that every rank is told who is missing before it
// gives up.
void Root::shorten_deadline(Seconds time) { deadline_ = std::min(deadline_, stopwatch_.elapsed() + time); }

void Root::check_deadline() {
  check_wrong_secret();
  const Seconds left = deadline_ - stopwatch_.elapsed();
  if (left <= Seconds::zero()) fail(timeout_error(deadline_));
  if (finished_) return;
  timer_.expires_at(deadline_after(std::min(left, Stopwatch::interval)));
  timer_.async_wait([this](asio::error_code error) {
    if (!error && !finished_) check_deadline();
  });
}

Error Root::timeout_error(Seconds waited) const {
  std::vector<int> ranks = missing_ranks();
  const auto absent_newcomers =
      std::ranges::count_if(ranks, [&](int rank) { return rank >= growth_.old_size; });
  if (growth_.size > 0 && absent_newcomers == std::ssize(ranks)) {
    return {ErrorCode::timeout, fmt::format("grow: {} of {} new processes {} {} within {:.1f} s",
                                            absent_newcomers, growth_.size - growth_.old_size,
                                            welcomed_ ? "did not finish joining at" : "did not come to",
                                            describe(address_), waited.count())};
  }
  if (growth_.size > 0) ranks.resize(ranks.size() - absent_newcomers);
  return {ErrorCode::timeout,
          fmt::format("{} did not join within {:.1f} s. {}{}", list_ranks(ranks), waited.count(), advice_,
                      address_.remedy.empty() ? "" : "; " + address_.remedy),
          ranks};
}

std::vector<int> Root::missing_ranks() const {
  std::vector<int> ranks;
  const int size = clients_.empty() ? 0 : clients_.front()->hello.size;
  for (int rank = 0; rank < size; ++rank) {
    if (!by_rank_.contains(rank) || (welcomed_ && !by_rank_.at(rank)->address)) ranks.push_back(rank);
  }
  return ranks;
}

void Root::fail(const Error& cause) { finish_with(Fault::of(cause)); }

void Root::finish_with(const SetupMessage& message) {
  if (std::exchange(finished_, true)) return;
  if (const auto* fault = std::get_if<Fault>(&message)) failure_ = *fault;
  if (failure_ && on_failure_) on_failure_(failure_->error());
  for (Listener& listener : listeners_) listener.close();
  // The root stops when the last of these writes has finished, or has timed out on a frozen rank.
  const std::shared_ptr<void> writing(nullptr, [this](void*) { stop(); });
  const std::string encoded = encode(message);
  for (const auto& client : clients_) {
    const auto timeout = std::make_shared<SocketTimeout>(client->stream.socket(), peer_timeout_);
    launch(io_, write_message(client->stream, encoded), [writing, timeout](const std::exception_ptr&) {});
  }
}

// After a failure, wait a little for ranks that are still in their handshake. They would otherwise blame the
// root, and not learn why the job failed.
void Root::stop() {
  const bool some_are_uninformed = failure_ && connection_count_ > clients_.size();
  timer_.expires_after(std::chrono::milliseconds(some_are_uninformed ? 500 : 0));
  timer_.async_wait([this](asio::error_code) { io_.stop(); });
}

}  // namespace troupe
