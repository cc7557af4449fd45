// A producer or a consumer, as its gateway sees it.
#pragma once

#include <troupe/message.hpp>

#include "actors/gateway/graph.hpp"
#include "transport/clients/connection.hpp"

namespace troupe::gateway {

class Client : public Attendant {
 public:
  struct Standing {
    std::string_view state;
    std::size_t holds = 0;
    std::uint64_t messages = 0;
    Blame blame{};
  };

  Client(Context& context, std::uint64_t number, std::shared_ptr<Connection> connection, Queue& queue)
      : id(number),
        context_(context),
        connection_(std::move(connection)),
        queue_(queue),
        board_(Publication::create(0)) {}
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  [[nodiscard]] const Request& request() const { return connection_->request; }
  [[nodiscard]] const Credentials& caller() const { return connection_->caller; }
  [[nodiscard]] bool produces() const { return request().kind == Request::Kind::produce; }
  /// It has left its queue, and can be destroyed.
  [[nodiscard]] bool gone() const { return gone_; }
  [[nodiscard]] std::string title() const {
    return (produces() ? "producer " : "consumer ") + std::to_string(id) + " (pid " +
           std::to_string(caller().pid) + ") of " + queue_.store->title;
  }

  [[nodiscard]] virtual Standing standing() const = 0;
  /// From `arm` to `disarm` the client rings when it has news. It must be attended once more in between.
  virtual void arm() = 0;
  virtual void disarm() = 0;
  virtual void tick(Clock::time_point now) = 0;
  /// From here on, it sends only what was promised a place.
  virtual void bar() {}
  /// It has sent what was promised a place, and is not in its queue yet.
  [[nodiscard]] virtual bool has_promised() { return false; }

  /// Tells it why, and leaves the queue.
  void dismiss(const Error& cause) {
    if (gone_) return;
    if (cause.code() == ErrorCode::protocol)
      log(LogLevel::warn, title() + " is disconnected: " + cause.what());
    leave();
    connection_->conclude(Fault::of(cause));
  }

  const std::uint64_t id;
  Meter meter;

 protected:
  /// The last step of attaching.
  void enter() {
    ++queue_.clients;
    const std::size_t limit = queue_.store->config.max_bytes;
    connection_->say(Admission{limit > 0 ? std::min(limit, most_message_bytes) : most_message_bytes},
                     std::exchange(board_.file, nullptr));
  }
  void leave() {
    gone_ = true;
    part();
    --queue_.clients;
  }
  virtual void part() = 0;

  Context& context_;
  std::shared_ptr<Connection> connection_;
  Queue& queue_;
  Publication board_;

 private:
  bool gone_ = false;
};

// Both throw if the request or its memory is unfit.
std::shared_ptr<Client> attach_producer(Context& context, std::uint64_t id,
                                        std::shared_ptr<Connection> connection, Queue& queue);
std::shared_ptr<Client> attach_consumer(Context& context, std::uint64_t id,
                                        std::shared_ptr<Connection> connection, Queue& queue);

}  // namespace troupe::gateway
