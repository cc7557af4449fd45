// The meeting point of a job. It hands every rank the roster, or the reason why there is none, and ends.
#pragma once

#include <map>
#include <thread>

#include "messages/setup.hpp"
#include "messages/stopwatch.hpp"
#include "transport/rendezvous/job_secret.hpp"
#include "transport/sockets/acceptor.hpp"
#include "transport/sockets/handshake.hpp"

namespace troupe {

/// How long a join may wait before it says on standard error what it is waiting for.
inline constexpr Seconds join_warning_delay{10};

/// A job of `veterans` ranks is to have `size`. Both are 0 for a job that is new.
struct Growth {
  int veterans = 0;
  int size = 0;
};

class Root {
 public:
  /// Listens at once. Port 0 picks a free one. `key` is an invitation's, or empty. A job that grows says how.
  Root(RootAddress address, JobSecret secret, const std::string& key, const Settings& settings,
       Growth growth = {});

  [[nodiscard]] const RootAddress& address() const { return address_; }

  /// Serves until the job has formed or failed. `on_failure` hears why before any rank can.
  void run(std::function<void(const Error&)> on_failure = {});
  /// From any thread: fails the job unless it has formed.
  void give_up(const Error& cause);

 private:
  struct Guest {
    Socket socket;
    Hello hello{};
    bool nearby = false;
    std::optional<PeerAddress> address{};
  };

  /// A process of this user claimed to be this rank, and had another default secret.
  struct Refusal {
    int rank;
    std::string from;
    Seconds time;
  };

  void claim_job_name();
  void listen_on_tcp();
  Async<> receive(Socket socket, std::unique_ptr<UnverifiedConnection> unverified);
  Async<> verify(Guest& guest, std::unique_ptr<UnverifiedConnection> unverified);
  void check_refusal();
  [[nodiscard]] bool takes(Guest& guest);
  [[nodiscard]] bool forgets(const std::shared_ptr<Guest>& guest);
  void admit(const std::shared_ptr<Guest>& guest);
  void welcome_all();
  void send_roster();
  void wait_at_most(Seconds time);
  void keep_time();
  [[nodiscard]] std::vector<int> missing() const;
  [[nodiscard]] Error overdue(Seconds waited) const;
  void fail(const Error& cause);
  void conclude(const SetupMessage& message);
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
  /// On the stopwatch.
  Seconds deadline_ = never;
  std::optional<Refusal> refusal_;
  std::vector<std::shared_ptr<Guest>> guests_;  // in order of arrival
  std::map<int, Guest*> by_rank_;
  std::size_t addresses_ = 0;
  std::size_t connections_ = 0;
  bool welcomed_ = false;
  bool concluded_ = false;
  std::optional<Fault> failure_;
  std::function<void(const Error&)> on_failure_;
};

}  // namespace troupe
