#include "transport/connection/connection_pool.hpp"

#include <fmt/format.h>
#include <sys/eventfd.h>

#include "transport/connection/connection_link.hpp"
#include "transport/sockets/connect.hpp"
#include "transport/sockets/handshake.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe {

std::shared_ptr<ConnectionSupervisor> ConnectionPool::find(const Key& key) const {
  const auto found = connections_.find(key);
  return found == connections_.end() || found->second->has_ended() ? nullptr : found->second;
}

std::shared_ptr<ConnectionSupervisor> ConnectionPool::add(const Key& key, const Dial* dial) {
  std::erase_if(connections_, [](const auto& entry) { return entry.second->has_ended(); });
  PeerAddress address;
  if (in_job()) address = membership_.roster.ranks.at(key.peer).address;
  if (dial != nullptr && dial->address) address = *dial->address;
  const bool resumable = in_job() && key.kind == SocketKind::ip;
  ConnectionSupervisor::Options options{
      .rank = membership_.rank,
      .peer = key.peer,
      .paths = {{"", "", address.ips}},
      .resumable = resumable,
      .ends_when_unused = !in_job() && dial != nullptr,
      .peer_timeout = settings_.peer_timeout,
      // A gateway gives up soon, and dials anew.
      .retry_time = in_job() ? settings_.peer_timeout : Seconds::zero(),
      .reply_timeout = dial != nullptr ? dial->reply_timeout : never,
      .network_memory = settings_.network_memory,
      .dial = std::bind_front(&ConnectionPool::dial_stream, this, key.kind, address),
      .on_channel_opened = [this, kind = key.kind](std::shared_ptr<ConnectionLink> channel) {
        if (on_channel_) on_channel_(std::move(channel), kind);
      }};
  if (resumable) {
    const std::vector<RosterEntry>& ranks = membership_.roster.ranks;
    options.paths =
        paths_between(ranks.at(membership_.rank), ranks.at(key.peer), membership_.rank < key.peer);
  }
  auto connection = std::make_shared<ConnectionSupervisor>(io_, packets_, std::move(options));
  return connections_[key] = std::move(connection);
}

std::vector<PathStatus> ConnectionPool::status() const {
  std::vector<PathStatus> paths;
  for (const auto& [key, connection] : connections_)
    std::ranges::move(connection->status(), std::back_inserter(paths));
  return paths;
}

// Dialling.

std::shared_ptr<ConnectionSupervisor> ConnectionPool::connection_for(const Dial& dial, SocketKind kind) {
  Key key{dial.job_rank, kind};
  if (dial.address)
    key.address = fmt::format("{} {} {}", dial.address->local_name, dial.address->port,
                              fmt::join(dial.address->ips, " "));
  std::shared_ptr<ConnectionSupervisor> known = find(key);
  return known ? known : add(key, &dial);
}

Async<Stream> ConnectionPool::dial_stream(SocketKind kind, PeerAddress address, const Path& path,
                                          Seconds connect_timeout, Seconds reply_timeout) {
  std::vector<Endpoint> endpoints;
  if (kind == SocketKind::local) {
    endpoints.push_back(local_endpoint(address.local_name));
  } else {
    for (const std::string& ip : path.remote_ips.empty() ? membership_.root_ips : path.remote_ips)
      endpoints.emplace_back(asio::ip::tcp::endpoint(asio::ip::make_address(ip), address.port));
  }
  if (!in_job()) connect_timeout = name_lookup_interval;
  Socket socket = co_await connect(io_, std::move(endpoints), connect_timeout, &path);
  Stream stream(std::move(socket));
  {
    const SocketTimeout timeout(stream.socket(), reply_timeout);
    co_await handshake_as_dialler(stream, membership_.key, settings_.encryption);
  }
  if (membership_.same_user_only) require_same_user(stream.socket());
  co_return std::move(stream);
}

// Listening.

void ConnectionPool::listen(ChannelHandler on_channel, ShortageHandler on_shortage) {
  on_shortage_ = std::move(on_shortage);
  on_channel_ = std::move(on_channel);
  for (std::optional<Listener>* listener : {&membership_.local_listener, &membership_.ip_listener}) {
    if (!*listener) continue;
    refill_reserve();
    close_on_fork_.emplace_back((*listener)->native_handle());
    serve_connections(**listener, std::bind_front(&ConnectionPool::on_socket, this),
                      std::bind_front(&ConnectionPool::on_accept_failure, this));
  }
}

// Another thread may take the descriptor that the reserve frees. The waiting peer would then hear nothing,
// and blame this rank for its silence.
void ConnectionPool::on_accept_failure(const Error& cause) {
  // The listener tries ten times a second.
  constexpr int max_failures = 20;
  reserve_ = {};
  if (++accept_failures_ % max_failures == 0) on_shortage_(cause);
}

bool ConnectionPool::refill_reserve() {
  if (!reserve_) reserve_ = FileDescriptor(eventfd(0, EFD_CLOEXEC));
  return static_cast<bool>(reserve_);
}

Async<> ConnectionPool::on_socket(Socket socket, std::unique_ptr<UnverifiedConnection> unverified) {
  accept_failures_ = 0;
  Stream stream(std::move(socket));
  unverified->watch(stream.socket());
  std::optional<SocketTimeout> timeout(std::in_place, stream.socket(), settings_.peer_timeout);
  co_await handshake_as_listener(stream, membership_.key, settings_.encryption);
  if (membership_.same_user_only) require_same_user(stream.socket());
  unverified.reset();
  const auto request = expect<StreamRequest>(co_await read_message(stream));
  timeout.reset();
  if (refill_reserve()) co_return on_request(std::move(stream), request);
  const Error shortage = system_failure("accept a peer", EMFILE);
  write_message_now(stream,
                    Fault{shortage.code(), fmt::format("rank {} {}", membership_.rank, shortage.what()), {}});
  stream.socket().close();
  refill_reserve();
}

void ConnectionPool::on_request(Stream stream, const StreamRequest& request) {
  Key key{request.job_rank, ip_of(stream.socket().local_endpoint()) ? SocketKind::ip : SocketKind::local};
  if (!in_job()) key.address = std::to_string(++gateways_accepted_);
  if (in_job() && (key.peer < 0 || key.peer >= std::ssize(membership_.roster.ranks)))
    throw Error(ErrorCode::protocol, fmt::format("a peer claims to be rank {}", key.peer));
  std::shared_ptr<ConnectionSupervisor> connection = find(key);
  if (connection && connection->is_superseded_by(request))
    std::exchange(connection, nullptr)->abort({ErrorCode::peer_silent, "it has given the connection up"});
  if (!connection && request.peer_connection == 0) connection = add(key, nullptr);
  if (!connection || !connection->matches(request))
    return write_message_now(stream, StreamReply{ChannelVerdict::gone});
  connection->on_request(std::move(stream), request);
}

}  // namespace troupe
