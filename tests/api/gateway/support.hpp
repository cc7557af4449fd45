// Gateways for a test, and numbered messages to send through them.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <troupe/gateway.hpp>
#include <vector>

#include "tests/api/gateway/status.hpp"
#include "tests/support/ranks.hpp"

namespace troupe::test {

inline constexpr auto invalid = ErrorCode::invalid_argument;

using Number = std::uint64_t;
using Numbers = std::vector<Number>;
using testing::HasSubstr;

/// How long a test watches for something that must not happen.
inline constexpr Seconds quiet_period{0.06};

/// A gateway's name that no other test has.
std::string unique_name();

/// A gateway file. In `keys`, and in the edits of `LocalGateway::edit`, ' stands for ".
std::string gateway_file(const std::string& name, std::string keys);

/// A loopback port that the system gives to nobody else, though a server may listen on it.
class ReservedPort {
 public:
  ReservedPort();
  ReservedPort(const ReservedPort&) = delete;
  ~ReservedPort();

  [[nodiscard]] std::uint16_t number() const { return number_; }
  /// In single quotes.
  [[nodiscard]] std::string address() const { return "'127.0.0.1:" + std::to_string(number_) + "'"; }

 private:
  int socket_;
  std::uint16_t number_ = 0;
};

/// The addresses of gateways that are each other's peers.
class Peers {
 public:
  explicit Peers(std::size_t count = 2) : ports_(count) {}

  [[nodiscard]] const ReservedPort& port(int rank) const { return ports_.at(rank); }
  /// A gateway's rank and peers, and then `keys`.
  [[nodiscard]] std::string keys(int rank, const std::string& keys) const;

 private:
  std::vector<ReservedPort> ports_;
};

// The two ends of a channel "c", from the queue "in" to the queue "out".
std::string sender_keys(int depth = 128);
std::string receiver_keys(int depth = 128);

/// A gateway on a thread of this process.
class LocalGateway : public Gateway {
 public:
  explicit LocalGateway(const std::string& keys, const std::string& name = unique_name())
      : LocalGateway(GatewayServer::from_text(gateway_file(name, keys))) {}

  void edit(std::string edits) const;

  GatewayServer server;

 private:
  explicit LocalGateway(GatewayServer started)
      : Gateway(connect(started.name())), server(std::move(started)) {}
};

/// Like `get`, but a hang throws.
template <class T>
T finish(Future<T> future) {
  if (future.wait_for(hang_limit)) return future.get();
  future.detach(0);
  throw std::runtime_error("a future did not finish");
}

/// `first`, `first` + `step`, and so on up to `last`.
Numbers numbers(Number first, Number last, Number step = 1);
Numbers sorted(Numbers values);

/// Sends a payload of at least 8 bytes, whose first and last 8 hold the number.
Future<void> send(Producer& producer, Number number, const SendOptions& options = {}, std::size_t bytes = 8);
/// Waits for each to be admitted.
void put(Producer& producer, const Numbers& values);
/// The same, with each number as its message's transaction.
void put_transactions(Producer& producer, const Numbers& values);
/// Sends `first` to `last`, with many in flight, and waits until all are admitted.
void stream(Producer& producer, Number first, Number last, std::size_t bytes = 8);

/// Sends that are in flight.
class PendingSends {
 public:
  PendingSends(Producer& producer, const Numbers& values, std::size_t bytes = 8);
  PendingSends(const PendingSends&) = delete;
  ~PendingSends();

  [[nodiscard]] std::size_t admitted() const;
  /// Holds if `count` come to be admitted, and no more follow.
  [[nodiscard]] testing::AssertionResult settle_at(std::size_t count) const;

 private:
  std::vector<Future<void>> futures_;
};

/// Throws if the payload is not one that `send` made.
Number number_in(const Message& message);
Message next(Consumer& consumer);
/// Receives and acknowledges.
Numbers take(Consumer& consumer, std::size_t count);
Numbers take_until_end(Consumer& consumer);
/// Receives, and leaves unacknowledged.
std::vector<Message> hold(Consumer& consumer, std::size_t count);
testing::AssertionResult gets_nothing(Consumer& consumer);

/// Acknowledged, dead-lettered and dropped.
Numbers fates(Producer& producer);

EntityStatus entity(const Gateway& gateway, const std::string& name);
/// Holds if the figure comes to be `value`.
testing::AssertionResult reaches(const Gateway& gateway, const std::string& name,
                                 Number EntityStatus::* figure, Number value);
testing::AssertionResult reaches_client_count(const Gateway& gateway, std::size_t count);
/// Holds if what blocks the route, "from>to", comes to include all the words.
testing::AssertionResult blocked_by(const Gateway& gateway, const std::string& route,
                                    const std::vector<std::string>& words);

/// A suite on one gateway, where the transport does not matter.
#define TROUPE_IN_BOTH_DISPATCH_MODES(suite)                                                          \
  INSTANTIATE_TEST_SUITE_P(In, suite, testing::Values(Mode{"shm", "direct"}, Mode{"shm", "mailbox"}), \
                           testing::PrintToStringParamName())

}  // namespace troupe::test
