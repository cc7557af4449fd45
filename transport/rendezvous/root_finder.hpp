// Connects a joining rank to its job's "root", the rendezvous server that rank 0 runs (see root.hpp).
// joiner.cpp makes one finder for each join, on an `io_context` that is private to that join.
#pragma once

#include <set>

#include "messages/stopwatch.hpp"
#include "transport/join.hpp"
#include "transport/rendezvous/job_secret.hpp"
#include "transport/sockets/keys.hpp"
#include "transport/sockets/stream.hpp"

namespace troupe {

/// Connects to the root, and retries until the root answers. The root may not have started yet, and its host
/// name may not exist yet or may still point to an old address, so names are resolved anew for every attempt.
///
/// The address is `join_request.placement.root`. Its Unix socket, and its `hosts` at its `port`, are the
/// "main address", which is retried after pauses of up to 200 ms. An address that Troupe derived from a
/// launcher's variables may also list "alternatives", which are tried in parallel, with pauses of 500 ms:
/// spare ports that the root takes if its own is in use, and other hosts on which the launcher may have put
/// rank 0.
class RootFinder {
 public:
  /// `io`, `join_request` and `settings` must outlive the finder. Attempts cannot be cancelled and point to
  /// the finder, so the caller gives up by never running `io` again. `secret` is what this rank expects the
  /// root to know (see job_secret.hpp).
  RootFinder(asio::io_context& io, const JoinRequest& join_request, const Settings& settings,
             JobSecret secret);

  /// Returns a connection on which both ends have authenticated. It has no deadline: the caller enforces the
  /// join's timeout. It throws if retrying cannot help, for example if the root has another secret or
  /// protocol version, or if a host name that Troupe guessed does not exist.
  Async<Stream> find();
  /// The secret that the root accepted. It is the constructor's, unless `try_other_secret` has replaced it.
  [[nodiscard]] const JobSecret& secret() const { return secret_; }
  /// Why there is no connection yet, for a warning or a timeout's error.
  [[nodiscard]] std::string describe_wait() const;

 private:
  [[nodiscard]] bool finished() const { return found_ || failure_; }
  /// Runs `work` in the background. If it throws, so does `find`.
  void start(Async<> work);
  Async<> try_main_address();
  Async<> try_alternatives();
  Async<> try_alternative(std::string host, std::uint16_t port, std::vector<Endpoint> endpoints);
  Async<std::vector<asio::ip::address>> resolve(std::string host);
  /// Connects and authenticates once, and sets `found_` on success. `is_main` is false for an alternative,
  /// where a wrong secret may only mean that another job is there. Returns what went wrong, or an empty text
  /// on success. Throws if no later attempt can succeed.
  Async<std::string> attempt(std::vector<Endpoint> endpoints, bool is_main);
  Async<> authenticate(Stream& stream, Digest key, bool is_main);
  /// If the user has set no secret, a rank that knows the root as 127.0.0.1 uses none, while a rank that
  /// knows it by a host name uses the default secret from the user's configuration folder. Two ranks of one
  /// host can thus disagree. So after a refusal over loopback, this switches to the other of those two
  /// choices, once. Returns false if it cannot. A secret that the user has set is never replaced.
  bool try_other_secret();
  /// Throws if Troupe guessed the root's host name from a launcher's variables, and no such host has
  /// responded after 10 s (60 s if an alternative has). A name that the user gave is tried until the join's
  /// timeout.
  void give_up_on_guessed_host();

  asio::io_context& io_;
  const JoinRequest& join_request_;
  const RootAddress& root_;
  const Settings& settings_;
  JobSecret secret_;
  bool has_switched_secret_ = false;
  /// Cancelled to wake `find` when an attempt has finished.
  asio::steady_timer wake_timer_{io_};
  std::optional<Stream> found_;
  /// The error that `find` will throw.
  std::exception_ptr failure_;
  /// Why the latest attempt at the main address failed, for `describe_wait`.
  std::string last_failure_;
  /// The time since construction.
  Stopwatch stopwatch_;
  /// True once the main address has accepted or refused a connection, which shows that its host exists.
  bool host_exists_ = false;
  /// True once an alternative has refused a connection. Rank 0 may just be slow to start there.
  bool other_host_exists_ = false;
  std::set<std::pair<std::string, std::uint16_t>> alternatives_in_progress_;
};

}  // namespace troupe
