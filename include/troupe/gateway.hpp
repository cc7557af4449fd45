// The dataflow gateway and its clients. Any thread may call any of these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <troupe/detail/export.hpp>
#include <troupe/future.hpp>
#include <troupe/message.hpp>
#include <troupe/options.hpp>
#include <troupe/view.hpp>
#include <vector>

namespace troupe {

namespace detail {
class ServerState;
}

struct SendOptions {
  /// 0 has the queue number the message, from 1 in each stream.
  std::uint64_t transaction = 0;
  std::uint32_t label = 0;
  /// As if `end` followed.
  bool end_of_stream = false;
};

/// What has become of a producer's messages so far. One that took several routes counts by its worst.
struct Fates {
  std::uint64_t acknowledged = 0;
  std::uint64_t dead_lettered = 0;
  /// Overwritten in a full queue, or discarded by the operator.
  std::uint64_t dropped = 0;
};

/// Sends to one queue. A bad argument throws from the call. If the gateway goes away, the producer waits
/// for it to come back, and sends again what had not been stored. Its futures fail after
/// TROUPE_RECONNECT_TIMEOUT.
class TROUPE_API Producer {
 public:
  Producer() = default;
  Producer(Producer&& other) noexcept = default;
  Producer& operator=(Producer&& other) noexcept;
  /// Closes, and logs what `close` would throw.
  ~Producer();

  /// Finishes when the pool has room. Dropping the future withdraws it.
  Future<Loan> loan(std::size_t bytes, std::size_t header_bytes = 0, const CallOptions& options = {});
  /// Finishes when the queue has admitted the message and, if its durability is "power", synced it. Sends
  /// keep their order, and many may be in flight.
  Future<void> send(Loan&& message, const SendOptions& options = {});
  /// Copies the bytes into a loan, for which it waits if need be, and sends that.
  Future<void> send(ConstView bytes, const SendOptions& options = {});
  /// Says that a transaction has no result, so that an ordered merge does not wait for it. No consumer sees
  /// this.
  Future<void> skip(std::uint64_t transaction);
  /// Ends this producer's part of the stream. It can send no more.
  Future<void> end();
  /// Like `end`, but says that messages are missing. Consumers get an error in place of the end.
  Future<void> end_incomplete();
  /// Finishes when all that was sent before would survive a power cut.
  Future<void> sync(const CallOptions& options = {});
  /// Finishes when all that was sent before has been acknowledged at its final queues, or met another fate.
  Future<Fates> flush(const CallOptions& options = {});

  /// Waits, by default for 5 s at most, for the queue to admit what was sent, and throws if some was not,
  /// saying how much. Then waits until it is synced. Admitted messages go on without their producer.
  void close(const CallOptions& options = {});

 private:
  friend class Gateway;
  std::shared_ptr<detail::ProducerEnd> end_;
};

/// Receives from one queue, whose messages it shares with any other consumers. It reconnects as a producer
/// does, and may then get messages again that it has had.
class TROUPE_API Consumer {
 public:
  /// Has no deadline unless it is given one. Dropping the future withdraws it. At the end of a stream that
  /// lacks messages it fails, once, with `incomplete`.
  Future<Message> receive(const CallOptions& options = {});
  /// The queue's next batch; one message, if it does not batch. The end of a stream comes alone.
  Future<std::vector<Message>> receive_batch(const CallOptions& options = {});

  /// Gives back all that is unacknowledged, whose bytes may change from then on. Without this call, that
  /// happens when the consumer and all its messages and futures are gone.
  void close();

 private:
  friend class Gateway;
  std::shared_ptr<detail::ConsumerEnd> end_;
};

struct ProducerOptions {
  /// Bounds its loans and unacknowledged messages together. Only the pages that are used take memory.
  std::size_t pool_bytes = std::size_t{256} << 20;
};

struct ConsumerOptions {
  /// The most that it may hold unacknowledged, from 1 to 4,096. It is raised to the queue's batch.
  int prefetch = 64;
  /// If a stream cannot go on because its producer died and was not replaced in time, a receive fails with
  /// `peer_lost`. Otherwise the consumer logs a warning and waits.
  bool fail_if_producer_lost = false;
};

/// The address of a gateway on this host. Its calls wait for the gateway's answer, and throw its refusal.
class TROUPE_API Gateway {
 public:
  /// By name or, if that has a slash, by the path of its socket. Waits for it to start, by default for 5 s.
  static Gateway connect(const std::string& name, const CallOptions& options = {});

  [[nodiscard]] Producer producer(const std::string& queue, const ProducerOptions& options = {}) const;
  [[nodiscard]] Consumer consumer(const std::string& queue, const ConsumerOptions& options = {}) const;

  // These take and give JSON.
  /// Applies {"remove": {...}, "add": {...}} as a whole, or not at all.
  void change(const std::string& edits) const;
  /// As a gateway file, with the changes so far.
  [[nodiscard]] std::string configuration() const;
  [[nodiscard]] std::string status() const;

 private:
  explicit Gateway(std::string name) : name_(std::move(name)) {}

  std::string name_;
};

/// Messages that a queue, group or channel still had when its gateway stopped.
struct Leftover {
  std::string name;
  std::uint64_t messages = 0;
  /// They are there at the next start. Otherwise they are lost.
  bool stored = false;
};

/// A gateway that runs on a thread of this process, as `troupe gateway` does.
class TROUPE_API GatewayServer {
 public:
  // Both return once it listens.
  static GatewayServer from_file(const std::string& path);
  static GatewayServer from_text(const std::string& json);

  GatewayServer(GatewayServer&& other) noexcept = default;
  GatewayServer& operator=(GatewayServer&& other) noexcept = default;
  /// Stops at once.
  ~GatewayServer() = default;

  [[nodiscard]] const std::string& name() const;
  /// Starts to drain, for at most the file's `drain_timeout`. A second call stops it at once.
  void stop();
  /// Waits until it has stopped. Throws if it failed.
  std::vector<Leftover> wait();

 private:
  explicit GatewayServer(std::shared_ptr<detail::ServerState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::ServerState> state_;
};

}  // namespace troupe
