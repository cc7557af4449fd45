// Reopens the TCP connections of a job's links when they are reset, unseen by the links' observers.
//
// The lower rank dials, the two swap how much each has had, and both send the rest again. The higher rank may
// be the only one to see the reset, so it dials too, but only to say so. Either dial also shows a peer that
// has died.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "transport/sockets/socket_link.hpp"

namespace troupe {

class Reconnector {
 public:
  /// Connects to a rank, and shakes hands.
  using Call = std::function<Async<Socket>(int job_rank)>;

  Reconnector(asio::io_context& io, int rank, Seconds patience, Call call);

  /// Does nothing if the channel has a link already.
  void add_link(const std::shared_ptr<SocketLink>& link, const ChannelKey& key, int peer);
  void on_request(Socket socket, const ReconnectMessage& message);

 private:
  struct Patient;

  void begin(const std::shared_ptr<Patient>& patient, const Error& cause);
  void time_outage(const std::shared_ptr<Patient>& patient, const Error& silence);
  Async<> mend(std::shared_ptr<Patient> patient, Error cause);
  Async<ChannelVerdict> redial(std::shared_ptr<Patient> patient);
  [[nodiscard]] ReconnectMessage describe(const Patient& patient, const SocketLink& link) const;

  asio::io_context& io_;
  int rank_;
  Seconds patience_;
  Call call_;
  /// Each belongs to its link.
  std::map<ChannelKey, std::weak_ptr<Patient>> patients_;
};

}  // namespace troupe
