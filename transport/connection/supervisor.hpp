// Keeps a Connection (connection.hpp) supplied with streams, which are its sockets. It dials one on each
// network path to the peer, takes those that the peer dials, and replaces those that break or go silent. The
// links on the connection see only a delay. fsm/connection_tables.hpp has its states.
#pragma once

#include <functional>
#include <map>

#include "fsm/connection_tables.hpp"
#include "messages/stopwatch.hpp"
#include "transport/connection/connection.hpp"
#include "transport/connection/path_monitor.hpp"

namespace troupe {

/// It must be owned by a shared_ptr, and only the thread that is running the event loop may call it.
/// Destroying it closes the sockets without telling the links, so do that only once the loop has stopped or
/// the connection has ended.
class ConnectionSupervisor final : Connection::Observer,
                                   public std::enable_shared_from_this<ConnectionSupervisor> {
 public:
  struct Options {
    /// The two ends' ranks in the whole job.
    int rank = 0;
    int peer = 0;
    /// At least one. Both ends must list the same paths in the same order.
    std::vector<Path> paths{};
    /// Whether lost streams are replaced. If not, the connection has only one stream, and ends with it.
    bool resumable = false;
    /// Whether the connection ends when its last channel has.
    bool ends_when_unused = false;
    /// How long a resumable connection may be without a stream, and its peer may take to answer a dial.
    Seconds peer_timeout = never;
    /// How long the first dial is retried if the listener hangs up, which one that strangers are flooding
    /// does.
    Seconds retry_time{};
    /// How long the peer may take to answer the dial of a connection that is not resumable.
    Seconds reply_timeout = never;
    std::size_t network_memory = 0;
    /// Returns an authenticated stream on the path. The two limits are for connecting and for authenticating.
    std::function<Async<Stream>(const Path& path, Seconds connect_timeout, Seconds reply_timeout)> dial{};
    std::function<void(std::shared_ptr<ConnectionLink>)> on_channel_opened{};
  };

  ConnectionSupervisor(asio::io_context& io, std::shared_ptr<PacketPool> pool, Options options);
  ConnectionSupervisor(const ConnectionSupervisor&) = delete;
  ConnectionSupervisor& operator=(const ConnectionSupervisor&) = delete;
  ~ConnectionSupervisor() { connection_->abandon(); }

  /// Dials if there has been no stream yet, and returns a new channel once there is one. Throws the error of
  /// that dial, or ChannelEnded if the connection had been open and has ended.
  Async<std::shared_ptr<ConnectionLink>> open_channel();

  /// Whether the request is meant for this connection, and not for an earlier or a later one with the peer.
  [[nodiscard]] bool matches(const StreamRequest& request) const;
  /// Whether the request shows that the peer has ended this connection, and is starting another.
  [[nodiscard]] bool is_superseded_by(const StreamRequest& request) const;
  /// Answers a request that `matches`, which was the first message on the authenticated `stream`.
  void on_request(Stream stream, const StreamRequest& request);

  void abort(const Error& cause) { fire(Event::aborted, cause); }
  [[nodiscard]] bool has_ended() const { return machine_.state() == State::ended; }
  [[nodiscard]] std::vector<PathStatus> status() const;

  // What fsm::Machine requires of its owner, for both tables.
  [[nodiscard]] bool holds(fsm::Connection::Guard guard) const;
  [[nodiscard]] bool holds(fsm::StreamSlot::Guard guard) const;
  [[nodiscard]] std::string name() const;
  static void trace(const auto& /*row*/) {}

 private:
  using State = fsm::Connection::State;
  using Event = fsm::Connection::Event;
  using Action = fsm::Connection::Action;

  struct Slot {
    fsm::StreamSlotMachine machine;
    /// Counts the slot's dial loops. An earlier loop that is still waiting must not dial again.
    std::uint64_t loops = 0;
  };

  void on_channel_opened(std::shared_ptr<ConnectionLink> link) override {
    options_.on_channel_opened(std::move(link));
  }
  void on_unused() override;
  void on_activity() override { schedule_tick(); }
  void on_stream_lost(const PacketStream& stream, asio::error_code error) override;
  void on_ended(const Error& cause) override { abort(cause); }

  /// Fires the event, and carries out its action. `cause` is the connection's error if the event ends it.
  void fire(Event event, const Error& cause);
  void answer(Stream stream, const StreamRequest& request);
  void attach(StreamId id, Stream stream);
  void detach(StreamId id, Event event, const Error& cause);
  /// Fires `timeout` if there is still no stream after the peer timeout.
  void check_outage(const Error& error);
  void warn_if_down(int path, std::string_view why);

  void want(StreamId id);
  void want_every_path();
  [[nodiscard]] bool is_dialling(StreamId id, std::uint64_t loop) const;
  /// Dials, with exponential backoff, until the slot has a stream from either end.
  Async<> dial_loop(StreamId id, std::uint64_t loop);
  Async<> dial_once(StreamId id, std::uint64_t loop);
  /// `may_retry` is false once the first dial has been tried for long enough.
  void on_dial_error(StreamId id, const std::exception_ptr& thrown, bool may_retry);

  void schedule_tick();
  void tick();

  asio::io_context& io_;
  Options options_;
  std::shared_ptr<Connection> connection_;
  fsm::ConnectionMachine machine_;
  std::map<StreamId, Slot> slots_;
  PathMonitor monitor_;
  /// The paths whose loss the user has been warned of, and that have not come back.
  std::vector<int> reported_down_;
  /// This end's number for the connection, and the peer's, which is 0 until the first stream.
  std::uint64_t number_;
  std::uint64_t peer_number_ = 0;
  /// What `open_channel` throws once the connection has ended.
  std::exception_ptr failure_;
  /// Why the last stream was lost.
  std::string loss_;
  /// Cancelled when the state `connecting` is left.
  asio::steady_timer opened_;
  asio::steady_timer timeout_timer_;
  Stopwatch outage_time_;
  bool has_reported_outage_ = false;
  asio::steady_timer tick_timer_;
  bool is_tick_scheduled_ = false;
};

}  // namespace troupe
