// Connects a joining rank to its job's root, the rendezvous server at which the ranks meet (see root.hpp).
#pragma once

#include <set>

#include "messages/stopwatch.hpp"
#include "transport/join.hpp"
#include "transport/rendezvous/job_secret.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

/// Dials the root until it answers. The root may not have started yet, and its host name may not exist yet or
/// may still point to an old address, so names are resolved anew for every attempt.
///
/// In parallel, and at a slower pace, it tries the alternatives in the RootAddress: spare ports that the root
/// takes if its own is in use, and other hosts on which a launcher may have put rank 0.
class RootFinder {
 public:
  /// `io`, `join_request` and `settings` must outlive the finder. `io` must not run after the finder is
  /// destroyed.
  RootFinder(asio::io_context& io, const JoinRequest& join_request, const Settings& settings,
             JobSecret secret);

  /// Returns a connection on which both ends have authenticated. Throws once waiting longer cannot help. The
  /// caller enforces the join's timeout.
  Async<Socket> find();
  /// The secret that the root accepted, which may differ from the one that was passed in.
  [[nodiscard]] const JobSecret& secret() const { return secret_; }
  /// Why there is no connection yet, for a warning or a timeout's error.
  [[nodiscard]] std::string describe_wait() const;

 private:
  [[nodiscard]] bool finished() const { return found_ || failure_; }
  void start(Async<> work);
  Async<> try_main_address();
  Async<> try_alternatives();
  Async<> try_alternative(std::string host, std::uint16_t port, std::vector<Endpoint> endpoints);
  Async<std::vector<asio::ip::address>> resolve(std::string host);
  /// Returns what went wrong, or an empty text on success. Throws if no later attempt can succeed.
  Async<std::string> attempt(std::vector<Endpoint> endpoints, bool is_main);
  Async<> authenticate(Socket& socket, bool is_main);
  bool switch_secret();
  void give_up_on_guessed_host();

  asio::io_context& io_;
  const JoinRequest& join_request_;
  const RootAddress& root_;
  const Settings& settings_;
  JobSecret secret_;
  bool has_switched_secret_ = false;
  /// Cancelled to wake `find` when an attempt has finished.
  asio::steady_timer wake_timer_{io_};
  std::optional<Socket> found_;
  std::exception_ptr failure_;
  std::string last_failure_;
  Stopwatch stopwatch_;
  /// True once one of the root's main hosts has accepted or refused a connection, which shows that it exists.
  bool host_exists_ = false;
  bool other_host_exists_ = false;
  std::set<std::pair<std::string, std::uint16_t>> alternatives_in_progress_;
};

}  // namespace troupe
