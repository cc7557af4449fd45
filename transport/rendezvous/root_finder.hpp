#pragma once

#include <set>

#include "messages/stopwatch.hpp"
#include "transport/join.hpp"
#include "transport/rendezvous/job_secret.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

/// Dials a job's root until it answers. The root may not have started yet, and its name may not exist or may
/// still point to an old address, so names are looked up afresh for every attempt.
///
/// Beside that, and at a slower pace, it tries the address's spare ports and other hosts.
class RootFinder {
 public:
  /// The arguments must outlive it, and so must it any run of `io`.
  RootFinder(asio::io_context& io, const JoinRequest& join_request, const Settings& settings,
             JobSecret secret);

  /// A connection on which both ends have proved themselves. Throws once waiting longer cannot help.
  Async<Socket> find();
  /// The one that the root accepted.
  [[nodiscard]] const JobSecret& secret() const { return secret_; }
  /// Why there is no connection yet.
  [[nodiscard]] std::string obstacle() const;

 private:
  [[nodiscard]] bool finished() const { return found_ || failure_; }
  void start(Async<> work);
  Async<> try_main_address();
  Async<> try_alternatives();
  Async<> try_alternative(std::string host, std::uint16_t port, std::vector<Endpoint> endpoints);
  Async<std::vector<asio::ip::address>> look_up(std::string host);
  /// Gives what went wrong, or nothing on success. Throws if no later attempt can succeed.
  Async<std::string> attempt(std::vector<Endpoint> endpoints, bool is_main);
  Async<> prove_over(Socket& socket, bool is_main);
  bool switch_secret();
  void check_hope();

  asio::io_context& io_;
  const JoinRequest& join_request_;
  const RootAddress& root_;
  const Settings& settings_;
  JobSecret secret_;
  bool has_switched_secret_ = false;
  /// Wakes `find`.
  asio::steady_timer news_{io_};
  std::optional<Socket> found_;
  std::exception_ptr failure_;
  std::string last_failure_;
  Stopwatch stopwatch_;
  /// One of the main hosts has accepted or refused a connection, so it exists.
  bool host_exists_ = false;
  bool other_host_exists_ = false;
  std::set<std::pair<std::string, std::uint16_t>> alternatives_in_progress_;
};

}  // namespace troupe
