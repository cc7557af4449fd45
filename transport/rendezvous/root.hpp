// The root is the rendezvous server at which a job's ranks meet. Each rank connects and sends a Hello. When
// all have, the root sends each a Welcome and collects the addresses at which they listen. It then sends
// every rank the Roster, or the reason why the job cannot form, and ends.
#pragma once

#include <map>
#include <thread>

#include "messages/setup.hpp"
#include "messages/stopwatch.hpp"
#include "transport/rendezvous/job_secret.hpp"
#include "transport/sockets/acceptor.hpp"
#include "transport/sockets/handshake.hpp"

namespace troupe {

/// After this time, a join that is still waiting says on standard error what it is waiting for.
inline constexpr Seconds join_warning_delay{10};

/// Describes a running job that is growing from `old_size` ranks to `size`. Both are 0 for a new job.
struct Growth {
  int old_size = 0;
  int size = 0;
};

/// Runs on a thread of its own, in rank 0's process or in the process that made an Invitation.
class Root {
 public:
  /// Starts listening. Port 0 in the address picks a free port. `key` is the random key of an Invitation, or
  /// empty if the job was started by a launcher.
  Root(RootAddress address, JobSecret secret, const std::string& key, const Settings& settings,
       Growth growth = {});

  /// Where the root listens, with the port and the Unix socket that it chose.
  [[nodiscard]] const RootAddress& address() const { return address_; }

  /// Blocks until the job has formed or failed. On failure, `on_failure` is called before any rank is told.
  void run(std::function<void(const Error&)> on_failure = {});
  /// Fails the job unless it has already formed. It may be called from any thread.
  void abort(const Error& cause);

 private:
  /// A process that has connected.
  struct Client {
    Socket socket;
    Hello hello{};
    bool is_on_this_host = false;
    std::optional<PeerAddress> address{};
  };

  /// A connection that claimed to be this user and this rank, but had a different default secret.
  struct WrongSecret {
    int rank;
    std::string from;
    Seconds time;
  };

  void claim_job_name();
  void listen_on_tcp();
  Async<> on_connection(Socket socket, std::unique_ptr<UnverifiedConnection> unverified);
  Async<> authenticate(Client& client, std::unique_ptr<UnverifiedConnection> unverified);
  void check_wrong_secret();
  [[nodiscard]] bool assign_rank(Client& client);
  [[nodiscard]] bool drop_newcomer(const std::shared_ptr<Client>& client);
  void admit(const std::shared_ptr<Client>& client);
  void welcome_all();
  void send_roster();
  void shorten_deadline(Seconds time);
  void check_deadline();
  [[nodiscard]] std::vector<int> missing_ranks() const;
  [[nodiscard]] Error timeout_error(Seconds waited) const;
  void fail(const Error& cause);
  void finish_with(const SetupMessage& message);
  void stop();

  asio::io_context io_;
  RootAddress address_;
  JobSecret secret_;
  Digest key_;
  bool has_secret_;
  bool strict_;
  Growth growth_;
  Seconds peer_timeout_;
  std::vector<Listener> listeners_;
  asio::steady_timer timer_{io_};
  asio::steady_timer reminder_{io_};
  Stopwatch stopwatch_;
  /// When the join times out, as a reading of `stopwatch_`.
  Seconds deadline_ = never;
  std::optional<WrongSecret> wrong_secret_;
  std::vector<std::shared_ptr<Client>> clients_;  // in order of arrival
  std::map<int, Client*> by_rank_;
  std::size_t address_count_ = 0;
  std::size_t connection_count_ = 0;
  bool welcomed_ = false;
  /// True once the roster or a failure is being sent.
  bool finished_ = false;
  std::optional<Fault> failure_;
  std::function<void(const Error&)> on_failure_;
};

}  // namespace troupe
