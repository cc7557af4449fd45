// Makes one rank's RDMA connections, by swapping addresses on a socket. It opens no device until it must.
#pragma once

#include <map>

#include "transport/sockets/socket.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace troupe::verbs {

class Connector {
 public:
  Connector(asio::io_context& io, const Settings& settings)
      : io_(io), settings_(settings.verbs), probe_limit_(std::min(settings.peer_timeout / 2, Seconds(5))) {}

  /// Throws if this rank has no port to use.
  void require_port();
  /// Also throws what an earlier call to that rank threw, since the next would take as long to fail.
  void require_no_earlier_failure(int job_rank);

  /// Gives a connection that has carried a packet each way.
  Async<std::unique_ptr<QueuePair>> call(Socket& socket, int job_rank, Geometry geometry);
  /// Tells the caller why, if it throws.
  std::unique_ptr<QueuePair> answer(Socket& socket, const QueuePairInfo& caller);

 private:
  const std::vector<Port>& ports();
  std::unique_ptr<QueuePair> open(const Socket& socket, Geometry geometry, const QueuePairInfo* caller);
  Async<> probe(QueuePair& pair);

  asio::io_context& io_;
  VerbsSettings settings_;
  Seconds probe_limit_;
  std::optional<std::vector<Port>> ports_;
  std::map<std::string, std::shared_ptr<Device>> devices_;
  std::map<int, Error> failures_;
};

}  // namespace troupe::verbs
