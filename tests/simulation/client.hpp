// A simulated program, and what its producers and consumers share: a connection that comes back by itself.
// They write and read the real rings, in place of api/gateway/, whose threads a simulation cannot run.
#pragma once

#include "tests/simulation/gateway_process.hpp"
#include "tests/simulation/task.hpp"
#include "transport/clients/rings.hpp"

namespace troupe::sim {

class Client;

/// A process that has clients of its host's gateway.
class ClientProgram {
 public:
  ClientProgram(Simulator& its_simulator, Host& its_host);
  ClientProgram(const ClientProgram&) = delete;
  ClientProgram& operator=(const ClientProgram&) = delete;
  virtual ~ClientProgram() = default;

  void start(Seconds delay);
  /// If `corrupting`, it first writes nonsense to its rings.
  void kill(bool corrupting);
  void on_gateway_exit();
  [[nodiscard]] bool alive() const { return !process.dead(); }
  /// It is dead, and its gateway has dealt with that.
  [[nodiscard]] bool forgotten() const;

  Simulator& simulator;
  Host& host;
  Process& process;

 protected:
  template <class Kind, class... Arguments>
  Kind& open(const Arguments&... arguments) {
    auto client = std::make_unique<Kind>(*this, arguments...);
    Kind& opened = *client;
    clients_.push_back(std::move(client));
    opened.dial();
    return opened;
  }

  struct Wait : std::suspend_always {
    explicit Wait(ClientProgram& waiter) : program(waiter) {}
    [[nodiscard]] bool await_ready() const { return program.condition_(); }
    void await_suspend(std::coroutine_handle<> self) const { program.waiting_ = self; }

    ClientProgram& program;
  };
  Wait until(std::function<bool()> condition) {
    condition_ = std::move(condition);
    return Wait(*this);
  }
  Sleep sleep(Seconds duration) { return {process, duration}; }

  virtual Task run() = 0;
  /// Its clients have had a look at their rings.
  virtual void observe() {}
  virtual void on_death(bool /*babbling*/) {}
  void exit();

 private:
  void work();

  std::vector<std::unique_ptr<Client>> clients_;
  std::optional<Task> task_;
  std::function<bool()> condition_;
  std::coroutine_handle<> waiting_;
};

class Client {
 public:
  Client(ClientProgram& program, const std::string& queue);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  virtual ~Client() = default;

  void dial();
  /// Reads what the gateway has published.
  void look();
  /// It takes a last look, and dials until a gateway answers.
  void lose_gateway();
  /// Closes the socket for good.
  void hang_up();
  /// Writes what no client may.
  virtual void corrupt_rings();

  [[nodiscard]] bool connected() const { return connected_; }
  /// How often a gateway has admitted it.
  [[nodiscard]] int connections() const { return connections_; }
  /// It has hung up, and the gateway has let go of its socket.
  [[nodiscard]] bool forgotten() const { return hung_up_ && last_socket_.expired(); }

 protected:
  virtual void describe(gateway::Request& /*request*/) const {}
  /// `own_` and `board_` are new.
  virtual void resume(const gateway::Admission& admission) = 0;
  virtual void pump() = 0;
  virtual void on_control_message(const gateway::ControlMessage& /*word*/,
                                  const std::shared_ptr<const FileDescriptor>& /*file*/) {}
  /// The last use of this connection's rings.
  virtual void suspend() {}

  static gateway::SingleWriterMemory open(const FileDescriptor& file, std::size_t pool_bytes);
  /// After it has published.
  template <class Rings>
  void ring_if_asleep(Rings& rings) {
    if (rings.must_wake()) ring_gateway();
  }

  ClientProgram& program_;
  Simulator& simulator_;
  gateway::Request request_;
  gateway::SingleWriterMemory own_;
  gateway::SingleWriterMemory board_;

 private:
  class Socket;

  void on_socket_message(const gateway::ControlMessage& word,
                         const std::shared_ptr<const FileDescriptor>& file);
  void ring_gateway();
  void disconnect();

  std::shared_ptr<Socket> socket_;
  std::weak_ptr<Socket> last_socket_;
  GatewayProcess* gateway_process_ = nullptr;
  int connections_ = 0;
  bool connected_ = false;
  bool hung_up_ = false;
};

}  // namespace troupe::sim
