#include <fmt/core.h>

#include <utility>  // Asio 1.22 uses std::exchange without it

#include <asio/local/stream_protocol.hpp>
#include <asio/use_awaitable.hpp>
#include <filesystem>
#include <list>

#include "platform/local_socket.hpp"
#include "transport/clients/connection.hpp"
#include "transport/sockets/acceptor.hpp"

namespace troupe::gateway {
namespace {

namespace fs = std::filesystem;
using Local = asio::local::stream_protocol;

constexpr Seconds time_to_ask{60};
constexpr std::size_t longest_request = 64U << 10;
constexpr std::size_t longest_edits = 64U << 20;
constexpr std::size_t most_unsaid = 65'536;

Credentials credentials_of(Socket& socket) {
  const ucred peer = peer_of(socket.native_handle());
  Credentials credentials{peer.pid, peer.uid, peer.uid == 0 || peer.uid == geteuid(), {peer.gid}};
  if (credentials.owner) return credentials;
  std::vector<gid_t> groups(NGROUPS_MAX);
  auto length = static_cast<socklen_t>(groups.size() * sizeof(gid_t));
  checked(getsockopt(socket.native_handle(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &length),
          "list a client's groups");
  credentials.groups.insert(groups.begin(), groups.begin() + length / sizeof(gid_t));
  return credentials;
}

class SocketConnection final : public Connection, public std::enable_shared_from_this<SocketConnection> {
 public:
  SocketConnection(Socket socket, Credentials credentials)
      : socket_(std::move(socket)),
        conversation_(socket_.native_handle(), credentials.owner ? longest_edits : longest_request) {
    caller = std::move(credentials);
  }

  void say(const Word& word, std::shared_ptr<const Descriptor> file) override {
    conversation_.say(word, std::move(file));
    say_the_rest();
  }
  void ring() override {
    conversation_.ring();
    say_the_rest();
  }
  [[nodiscard]] bool ended() const override { return ended_ || conversation_.unsaid() > most_unsaid; }

  Async<> hear_request(std::unique_ptr<Unverified> unverified) {
    unverified->watch(socket_);
    std::vector<Heard> heard;
    for (const auto deadline = deadline_after(time_to_ask); heard.empty(); heard = conversation_.listen()) {
      co_await until_readable(deadline);
    }
    const auto* const asked = std::get_if<Request>(&heard[0].word);
    if (asked == nullptr) throw Error(ErrorCode::protocol, "a client began with no request");
    request = *asked;
    memory = std::move(heard[0].file);
  }

  // The connection lives until its client hangs up, or the time is over.
  void conclude(const Word& word) override {
    say(word, nullptr);
    if (conversation_.unsaid() == 0) return;
    const auto timer =
        std::make_shared<asio::steady_timer>(socket_.get_executor(), deadline_after(time_to_ask));
    timer->async_wait([timer, self = shared_from_this()](asio::error_code /*cancelled*/) {});
    parting_ = timer;
  }

  // Waking the loop is all that a doorbell is for.
  void hear_doorbells() {
    socket_.async_wait(Socket::wait_read, [weak = weak_from_this()](asio::error_code /*error*/) {
      const auto self = weak.lock();
      if (!self) return;
      try {
        self->ended_ = !self->conversation_.listen().empty();
      } catch (const std::exception&) {
        self->ended_ = true;
      }
      if (!self->ended_) self->hear_doorbells();
      if (const auto timer = self->parting_.lock(); timer && self->ended_) timer->cancel();
    });
  }

 private:
  Async<> until_readable(std::chrono::steady_clock::time_point deadline) {
    asio::steady_timer timer(socket_.get_executor(), deadline);
    timer.async_wait([weak = weak_from_this()](asio::error_code cancelled) {
      if (const auto self = weak.lock(); self && !cancelled) self->socket_.cancel(cancelled);
    });
    co_await socket_.async_wait(Socket::wait_read, asio::use_awaitable);
  }

  void say_the_rest() {
    if (conversation_.unsaid() == 0 || std::exchange(awaits_room_, true)) return;
    socket_.async_wait(Socket::wait_write, [weak = weak_from_this()](asio::error_code /*error*/) {
      const auto self = weak.lock();
      if (!self) return;
      self->awaits_room_ = false;
      self->conversation_.flush();
      self->say_the_rest();
    });
  }

  Socket socket_;
  Conversation conversation_;
  std::weak_ptr<asio::steady_timer> parting_;
  bool ended_ = false;
  bool awaits_room_ = false;
};

class SocketListeners final : public Listeners {
 public:
  SocketListeners(std::function<bool(const Credentials&)> allows, OnRequest on_request)
      : allows_(std::move(allows)), on_request_(std::move(on_request)) {}
  SocketListeners(const SocketListeners&) = delete;
  SocketListeners& operator=(const SocketListeners&) = delete;
  ~SocketListeners() override {
    if (!path_.empty()) ::unlink(path_.c_str());
  }

  void add(asio::io_context& io, const std::string& name) {
    const Local::endpoint address(address_of(name));
    asio::error_code silence;
    Local::socket(io).connect(address, silence);
    if (!silence) throw Error(ErrorCode::system, fmt::format("a gateway already answers to \"{}\"", name));
    const bool is_path = address_of(name) == name;
    // One that was killed has left its socket behind.
    if (is_path && silence == asio::error::connection_refused && fs::is_socket(name)) fs::remove(name);
    try {
      listeners_.push_back(listen(io, address));
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("\"{}\": {}", name, error.what()));
    }
    hidden_.emplace_back(listeners_.back().native_handle());
    // Who may connect is decided by who they are.
    if (is_path) fs::permissions(path_ = name, fs::perms::all);
    serve_connections(listeners_.back(), std::bind_front(&SocketListeners::serve, this), [](const Error&) {});
  }

 private:
  Async<> serve(Socket socket, std::unique_ptr<Unverified> unverified) {
    Credentials credentials = credentials_of(socket);
    const auto connection = std::make_shared<SocketConnection>(std::move(socket), std::move(credentials));
    try {
      if (!allows_(connection->caller)) {
        throw Error(
            ErrorCode::access_denied,
            fmt::format("user {} may not connect; the gateway's file can allow it", connection->caller.user));
      }
      co_await connection->hear_request(std::move(unverified));
    } catch (const Error& error) {
      connection->say(Fault::of(error), nullptr);
      throw;
    }
    connection->hear_doorbells();
    on_request_(connection);
  }

  std::function<bool(const Credentials&)> allows_;
  OnRequest on_request_;
  std::list<Listener> listeners_;
  std::list<HiddenFromChildren> hidden_;
  std::string path_;
};

}  // namespace

std::unique_ptr<Listeners> Listeners::open(asio::io_context& io, const std::string& name, const std::string& path,
                                   std::function<bool(const Credentials&)> allows, OnRequest on_request) {
  auto listeners = std::make_unique<SocketListeners>(std::move(allows), std::move(on_request));
  listeners->add(io, name);
  if (!path.empty()) listeners->add(io, path);
  return listeners;
}

}  // namespace troupe::gateway
