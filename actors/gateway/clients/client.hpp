// A producer or a consumer, as its gateway sees it.
#pragma once

#include <troupe/message.hpp>

#include "actors/gateway/graph.hpp"
#include "transport/clients/connection.hpp"

namespace troupe::gateway {

class Client : public Pollable {
 public:
  struct Summary {
    /// Empty unless it is in trouble of its own.
    std::string_view state;
    std::size_t holds = 0;
    std::uint64_t messages = 0;
    BlockedBy blame{};
  };

  Client(Graph& graph, std::uint64_t number, std::shared_ptr<Connection> connection, Queue& its_queue)
      : id(number),
        queue(its_queue),
        context_(graph.context),
        workers_(graph.workers),
        connection_(std::move(connection)),
        board_(SingleWriterMemory::create(0)) {}
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  [[nodiscard]] const Request& request() const { return connection_->request; }
  [[nodiscard]] const Credentials& caller() const { return connection_->caller; }
  [[nodiscard]] bool produces() const { return request().kind == Request::Kind::produce; }
  /// It has left its queue, and can be destroyed.
  [[nodiscard]] virtual bool gone() const = 0;
  [[nodiscard]] std::string title() const {
    // A process in another namespace has no id here.
    const std::string pid = caller().pid == 0 ? "" : " (pid " + std::to_string(caller().pid) + ")";
    return (produces() ? "producer " : "consumer ") + std::to_string(id) + pid + " of " + queue.store->title;
  }

  [[nodiscard]] virtual Summary summary() const = 0;
  /// From `arm` to `disarm` the client rings when it has news. It must be polled once more in between.
  virtual void arm() = 0;
  virtual void disarm() = 0;
  virtual void tick(Clock::time_point now) = 0;
  /// From here on, it sends only what was promised a place.
  virtual void bar() {}
  /// Puts what it has sent and was promised a place into its queue at once.
  virtual void admit_promised() {}
  /// Its gateway is about to stop, so memory that a consumer may still read must not be used again.
  virtual void freeze_pool() {}

  /// Tells it why, and leaves the queue.
  void dismiss(const Error& cause) {
    if (gone()) return;
    if (cause.code() == ErrorCode::protocol)
      log(LogLevel::warn, title() + " is disconnected: " + cause.what());
    leave();
    connection_->send_last(Fault::of(cause));
  }

  const std::uint64_t id;
  Queue& queue;
  RateMeter meter;
  /// For one that has gone: it waits to hear that this checkpoint is synced.
  std::uint64_t close_sync = 0;
  void confirm_close() { connection_->send_last(Fault::of({ErrorCode::closed, "the client is closed"})); }

 protected:
  /// The last step of attaching.
  void enter(std::uint64_t sequence) {
    ++queue.clients;
    workers_.add(*this);
    const std::size_t limit = queue.store->config.max_bytes;
    connection_->send(
        Admission{limit > 0 ? std::min(limit, most_message_bytes) : most_message_bytes, sequence},
        std::exchange(board_.file, nullptr));
  }
  void leave() {
    part();
    workers_.remove(*this);
    --queue.clients;
  }
  virtual void part() = 0;

  GatewayContext& context_;
  Workers& workers_;
  std::shared_ptr<Connection> connection_;
  SingleWriterMemory board_;
};

// Both throw if the request or its memory is unfit.
std::shared_ptr<Client> attach_producer(Graph& graph, std::uint64_t id,
                                        std::shared_ptr<Connection> connection, Queue& queue);
std::shared_ptr<Client> attach_consumer(Graph& graph, std::uint64_t id,
                                        std::shared_ptr<Connection> connection, Queue& queue);

}  // namespace troupe::gateway
