#include "tests/simulation/client.hpp"

#include <unistd.h>

namespace troupe::sim {
namespace {

using namespace std::chrono_literals;

constexpr Seconds reconnect_interval = 20ms;

Descriptor duplicate(const Descriptor& file) {
  return Descriptor(checked(dup(file.get()), "share memory between a client and its gateway"));
}

}  // namespace

Program::Program(World& its_world, Host& its_host)
    : world(its_world), host(its_host), process(world.spawn()) {
  process.settle = [this] { work(); };
}

void Program::start(Seconds delay) {
  process.after(delay, [this] { routine_.emplace(run()).start(); });
}

void Program::work() {
  while (alive()) {
    for (const auto& client : clients_) client->look();
    observe();
    if (!waiting_ || !condition_()) return;
    std::exchange(waiting_, nullptr).resume();
  }
}

void Program::on_gateway_exit() {
  if (!alive()) return;
  for (const auto& client : clients_) client->lose_gateway();
  observe();
  process.wake();
}

void Program::kill(bool babbling) {
  if (!alive()) return;
  world.say("process {} {}", process.id, babbling ? "babbles and dies" : "dies");
  on_death(babbling);
  for (const auto& client : clients_) {
    if (babbling && client->connected()) client->babble();
  }
  exit();
}

void Program::exit() {
  for (const auto& client : clients_) client->hang_up();
  process.die(false);
}

bool Program::forgotten() const { return !alive() && std::ranges::all_of(clients_, &Client::forgotten); }

// The gateway holds the other end. Once the client has left, what the gateway says goes nowhere.
class Client::Socket final : public gateway::Connection, public std::enable_shared_from_this<Socket> {
 public:
  explicit Socket(Client& its_client) : client(&its_client) {}

  void say(const gateway::Word& word, std::shared_ptr<const Descriptor> file) override {
    if (client == nullptr) return;
    words_.emplace_back(word, std::move(file));
    client->program_.process.after(client->world_.latency(), [weak = weak_from_this()] {
      if (const auto self = weak.lock(); self && self->client != nullptr) self->deliver();
    });
  }
  void ring() override {
    if (client != nullptr) client->program_.process.wake();
  }
  void conclude(const gateway::Word& word) override { say(word, nullptr); }
  [[nodiscard]] bool ended() const override { return client == nullptr; }

  Client* client;

 private:
  void deliver() {
    const auto [word, file] = std::move(words_.front());
    words_.pop_front();
    client->listen(word, file);
  }

  std::deque<std::pair<gateway::Word, std::shared_ptr<const Descriptor>>> words_;
};

Client::Client(Program& program, const std::string& queue) : program_(program), world_(program.world) {
  request_.text = queue;
  request_.process = 1 + program.process.id;
}

gateway::Publication Client::open(const Descriptor& file, std::size_t pool_bytes) {
  return gateway::Publication::open(duplicate(file), pool_bytes);
}

void Client::dial() {
  if (hung_up_) return;
  station_ = program_.host.station;
  if (station_ == nullptr) return program_.process.after(reconnect_interval, [this] { dial(); });
  own_ = gateway::Publication::create(request_.pool_bytes);
  last_socket_ = socket_ = std::make_shared<Socket>(*this);
  socket_->caller = {.pid = 1 + program_.process.id, .owner = true};
  socket_->memory = duplicate(*std::exchange(own_.file, nullptr));
  socket_->request = request_;
  socket_->request.reconnects = connections_ > 0;
  describe(socket_->request);
  station_->ask(socket_);
}

void Client::listen(const gateway::Word& word, const std::shared_ptr<const Descriptor>& file) {
  if (const auto* const fault = std::get_if<Fault>(&word)) {
    if (!station_->doomed() || fault->code != ErrorCode::closed)
      world_.fail("process {} was dismissed: {}", program_.process.id, fault->what);
    lose_gateway();
  } else if (const auto* const admission = std::get_if<gateway::Admission>(&word)) {
    world_.say("process {} is attached to {}", program_.process.id, request_.text);
    board_ = open(*file, 0);
    connected_ = true;
    ++connections_;
    resume(*admission);
  } else {
    hear(word, file);
  }
}

void Client::look() {
  if (connected_) pump();
}

void Client::lose_gateway() {
  if (!socket_) return;
  look();
  if (connected_) suspend();
  disconnect();
  program_.process.after(world_.dice.between(0s, reconnect_interval), [this] { dial(); });
}

void Client::hang_up() {
  hung_up_ = true;
  if (socket_) disconnect();
}

void Client::disconnect() {
  std::exchange(socket_, nullptr)->client = nullptr;
  connected_ = false;
  own_ = {};
  board_ = {};
  ring_gateway();
}

void Client::babble() {
  reinterpret_cast<gateway::BoardWords*>(own_.memory.get())->written = std::uint64_t{1} << 40;
}

void Client::ring_gateway() {
  station_->process.after(world_.reaction(), [] {});
}

}  // namespace troupe::sim
