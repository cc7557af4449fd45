// The root is the rendezvous server at which a job's ranks meet. Each rank connects, authenticates, and sends
// a Hello, which describes the rank. When all have, the root sends each a Welcome, and each answers with the
// addresses at which it listens. The root then sends every rank the Roster (the list of all ranks and their
// addresses), or the reason why the job cannot form, and ends. The messages are in messages/setup.hpp.
#pragma once

#include <map>
#include <thread>

#include "messages/setup.hpp"
#include "messages/stopwatch.hpp"
#include "transport/rendezvous/job_secret.hpp"
#include "transport/rendezvous/roster.hpp"
#include "transport/sockets/acceptor.hpp"
#include "transport/sockets/handshake.hpp"

namespace troupe {

/// After this time, a join that is still waiting says on standard error what it is waiting for.
inline constexpr Seconds join_warning_delay{10};

/// Describes a running job that is growing from `old_size` ranks to `size`. Its ranks meet at a new root,
/// together with the "newcomers", the processes that ask to be added. Both are 0 for a new job.
struct Growth {
  int old_size = 0;
  int size = 0;
};

/// Runs on a thread of its own, normally in rank 0's process. A program can also start a root in advance, and
/// hand its ranks an Invitation, which is the root's address and a random key.
class Root {
 public:
  /// Starts listening. Port 0 in the address picks a free port. A rank must know both `secret` and `key` to
  /// authenticate. `key` is the random key of an Invitation, and is empty if there is none.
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
    Stream stream;
    Hello hello{};
    bool is_on_this_host = false;
    Seconds round_trip{};
    /// Where the process listens. Empty until it has answered the Welcome.
    std::optional<PeerAddress> address{};
  };

  /// A connection that claimed to be rank `rank` of this user's job, but had another default secret (the
  /// random one that Troupe keeps in a file if the user sets none). Hosts with no shared home folder cause
  /// this. `from` is the connection's address, and `time` a reading of `stopwatch_`.
  struct WrongSecret {
    int rank;
    std::string from;
    Seconds time;
  };

  /// Binds a Unix socket named after the job. Throws if a job of the same name is starting on this host.
  void claim_job_name();
  void listen_on_tcp();
  Async<> on_connection(Socket socket, std::unique_ptr<UnverifiedConnection> unverified);
  Async<> authenticate(Client& client, std::unique_ptr<UnverifiedConnection> unverified);
  /// Fails the job if the rank in `wrong_secret_` has not joined with the right secret within 5 s. The delay
  /// is there because the claim is unauthenticated, and may have come from another process than the real
  /// rank.
  void check_wrong_secret();
  /// Gives a newcomer the lowest free rank; any other client keeps the rank in its Hello. Returns false if
  /// the client has no place in this job.
  [[nodiscard]] bool assign_rank(Client& client);
  /// Forgets a failed client and returns true, if it is a newcomer that another can still replace.
  [[nodiscard]] bool drop_newcomer(const std::shared_ptr<Client>& client);
  /// Records the client, and sends the Welcomes if it is the last. Throws if it disagrees with the others.
  void admit(const std::shared_ptr<Client>& client);
  /// The Hello of each rank, in rank order.
  [[nodiscard]] std::vector<Hello> hellos() const;
  void welcome_all();
  void send_roster();
  /// Moves the deadline to `time` from now, if that is earlier.
  void shorten_deadline(Seconds time);
  void check_deadline();
  [[nodiscard]] std::vector<int> missing_ranks() const;
  [[nodiscard]] Error timeout_error(Seconds waited) const;
  void fail(const Error& cause);
  /// Sends the roster or a failure to every client, and then stops. Only the first call has any effect.
  void finish_with(const SetupMessage& message);
  void stop();

  asio::io_context io_;
  RootAddress address_;
  JobSecret secret_;
  /// Derived from the secret and the invitation's key. If both are empty, `has_secret_` is false, and
  /// processes of other users on this host are refused.
  Digest key_;
  bool has_secret_;
  Encryption encryption_;
  /// Whether the job is in strict mode (reproducible reductions), on which a newcomer must agree.
  bool strict_;
  Growth growth_;
  Seconds peer_timeout_;
  /// What to do about ranks that do not come, for the timeout's error.
  std::string advice_;
  std::vector<Listener> listeners_;
  asio::steady_timer timer_{io_};
  /// Logs the missing ranks after `join_warning_delay`.
  asio::steady_timer reminder_{io_};
  Stopwatch stopwatch_;
  /// When the join times out, as a reading of `stopwatch_`.
  Seconds deadline_ = never;
  std::optional<WrongSecret> wrong_secret_;
  std::vector<std::shared_ptr<Client>> clients_;  // in order of arrival
  std::map<int, Client*> by_rank_;
  /// The earlier job whose network this one shares, if any.
  CommonJob common_job_;
  /// How many clients have answered the Welcome.
  std::size_t address_count_ = 0;
  /// Also counts connections that are still authenticating, which the root briefly waits for after a failure.
  std::size_t connection_count_ = 0;
  bool welcomed_ = false;
  /// True once the roster or a failure is being sent.
  bool finished_ = false;
  std::optional<Fault> failure_;
  std::function<void(const Error&)> on_failure_;
};

}  // namespace troupe
