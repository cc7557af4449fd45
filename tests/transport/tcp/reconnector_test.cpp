// Drives a real Reconnector and SocketLink over loopback sockets. The test plays the peer by hand, and
// decides when each dial finishes, so every order of events is reproducible.
#include "transport/tcp/reconnector.hpp"

#include <gtest/gtest.h>

#include "fsm/reconnect_table.hpp"
#include "messages/clock.hpp"
#include "tests/transport/link_suite.hpp"
#include "transport/sockets/connect.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

constexpr int lower_rank = 0;
constexpr int higher_rank = 1;

// One rank's end of a link to the other rank.
class Scenario {
 public:
  explicit Scenario(int rank, Seconds timeout = 60s)
      : key_{.local_rank = rank, .peer_rank = 1 - rank},
        reconnector_(io_, rank, timeout, [this](int /*peer*/) { return dial(); }) {
    const auto link = std::make_shared<SocketLink>(connect_to(peer_socket_), geometry);
    reconnector_.add_link(link, key_, key_.peer_rank);
    end_.link = link;
    link->start(end_);
  }

  End& end() { return end_; }
  [[nodiscard]] int dials_in_progress() const { return dials_in_progress_; }

  // Resets the connection from the peer's side, and waits until the link is dialling.
  void lose_connection() {
    peer_socket_.set_option(Socket::linger(true, 0));
    peer_socket_.close();
    run_until([&] { return dials_in_progress_ > 0; });
    run_ready_handlers();
  }

  // Sends a request as the peer, and returns the reply. If it is accepted, its connection becomes the peer's.
  SetupMessage request(std::uint64_t attempt) {
    Socket socket(io_);
    reconnector_.on_request(connect_to(socket), message_from_peer(attempt));
    SetupMessage reply = read_from(socket);
    if (std::holds_alternative<ReconnectMessage>(reply)) peer_socket_ = std::move(socket);
    run_ready_handlers();
    return reply;
  }
  bool accepts(std::uint64_t attempt) { return std::holds_alternative<ReconnectMessage>(request(attempt)); }
  ChannelVerdict verdict_on(std::uint64_t attempt) { return expect<ChannelReply>(request(attempt)).verdict; }

  // Lets the dial in progress connect, and returns the peer's side of the connection.
  Socket complete_dial() {
    Socket socket(io_);
    finish_dial([&] { return connect_to(socket); });
    return socket;
  }
  void refuse_dial() {
    finish_dial([]() -> Socket { throw ConnectionRefused("nothing listens there"); });
  }

  // Lets the dial in progress connect, and accepts its request as the peer. Returns that request.
  ReconnectMessage accept_dial() {
    peer_socket_ = complete_dial();
    const auto message = expect<ReconnectMessage>(read_from(peer_socket_));
    write_message_now(peer_socket_, message_from_peer(message.attempt));
    run_until([&] { return peer_socket_.available() > 0; });
    run_ready_handlers();
    return message;
  }

  // Lets the dial in progress connect, and replies that the peer has no such link.
  void reply_gone_to_dial() {
    Socket socket = complete_dial();
    expect<ReconnectMessage>(read_from(socket));
    write_message_now(socket, ChannelReply{ChannelVerdict::gone});
  }

  // Whether a frame that the link has sent arrives on the peer's current connection.
  bool peer_receives_frame() {
    for (FrameHeader header;;) {
      run_until([&] { return peer_socket_.available() >= sizeof header; });
      peer_socket_.receive(asio::buffer(&header, sizeof header));
      if (header.kind != FrameKind::credit) return header.kind == FrameKind::chunk && header.sequence == 0;
    }
  }

  ErrorCode await_end() {
    run_until([&] { return !end_.ends.empty(); });
    return end_.ends.front().code();
  }

 private:
  Async<Socket> dial() {
    ++dials_in_progress_;
    while (!dial_result_) co_await pause(io_, 1ms);
    --dials_in_progress_;
    co_return std::exchange(dial_result_, nullptr)();
  }

  void finish_dial(std::function<Socket()> result) {
    dial_result_ = std::move(result);
    run_until([&] { return !dial_result_; });
    run_ready_handlers();
  }

  // Connects `peer` to a new socket, and returns that socket.
  Socket connect_to(Socket& peer) {
    Socket own(io_);
    peer.connect(listener_.local_endpoint());
    listener_.accept(own);
    prepare_connection(own);
    return own;
  }

  [[nodiscard]] ReconnectMessage message_from_peer(std::uint64_t attempt) const {
    return {{key_.mirrored(), geometry, key_.peer_rank}, attempt, {}};
  }

  static Async<> read_into(Socket& socket, std::optional<SetupMessage>& message) {
    message = co_await read_message(socket);
  }

  SetupMessage read_from(Socket& socket) {
    std::optional<SetupMessage> message;
    launch(io_, read_into(socket, message), [](const std::exception_ptr& thrown) {
      if (thrown) std::rethrow_exception(thrown);
    });
    run_until([&] { return message.has_value(); });
    return message.value_or(SetupMessage());
  }

  void run_ready_handlers() {
    io_.restart();
    io_.poll();
  }

  void run_until(const std::function<bool()>& done) {
    for (const auto deadline = deadline_after(30s); !done(); io_.run_one_for(1ms)) {
      if (Clock::now() > deadline) throw Error(ErrorCode::timeout, "the scenario is stuck");
      io_.restart();
    }
  }

  asio::io_context io_;
  Listener listener_ = listen(io_, asio::ip::tcp::endpoint(asio::ip::address_v4::loopback(), 0));
  Socket peer_socket_{io_};
  ChannelKey key_;
  Reconnector reconnector_;
  std::function<Socket()> dial_result_;
  // After `io_`, because the link must be destroyed before its loop.
  End end_;
  int dials_in_progress_ = 0;
};

void lower_rank_dials_and_resends() {
  Scenario rank(lower_rank);
  rank.end().put(0);
  rank.end().link->flush();
  rank.lose_connection();
  EXPECT_EQ(rank.accept_dial().attempt, 1);
  EXPECT_TRUE(rank.peer_receives_frame());
  EXPECT_EQ(rank.verdict_on(0), ChannelVerdict::crossed);
  EXPECT_EQ(rank.dials_in_progress(), 0) << "a stale request reset the new connection";
  EXPECT_TRUE(rank.end().ends.empty());
}

void lower_rank_dials_when_told_of_a_loss() {
  Scenario rank(lower_rank);
  EXPECT_EQ(rank.verdict_on(0), ChannelVerdict::crossed);
  EXPECT_EQ(rank.dials_in_progress(), 1);
  EXPECT_EQ(rank.accept_dial().attempt, 1);
  EXPECT_TRUE(rank.end().ends.empty());
}

void higher_rank_accepts_only_new_attempts_and_keeps_one_dial_loop() {
  Scenario rank(higher_rank);
  rank.lose_connection();
  rank.end().put(0);
  EXPECT_EQ(rank.verdict_on(0), ChannelVerdict::crossed);
  EXPECT_TRUE(rank.accepts(1));
  EXPECT_TRUE(rank.peer_receives_frame());
  EXPECT_EQ(rank.verdict_on(1), ChannelVerdict::crossed);
  EXPECT_TRUE(rank.accepts(2));
  EXPECT_TRUE(rank.peer_receives_frame());
  EXPECT_EQ(rank.dials_in_progress(), 1);
  rank.refuse_dial();
  EXPECT_TRUE(rank.end().ends.empty()) << "a refusal ended a link that had already resumed";
}

void a_refusal_ends_the_link() {
  Scenario rank(lower_rank);
  rank.lose_connection();
  rank.refuse_dial();
  EXPECT_EQ(rank.await_end(), ErrorCode::peer_lost);
  EXPECT_EQ(rank.verdict_on(0), ChannelVerdict::gone);
  EXPECT_EQ(rank.verdict_on(1), ChannelVerdict::gone);
}

void a_peer_without_the_link_ends_it() {
  Scenario rank(higher_rank);
  rank.lose_connection();
  rank.reply_gone_to_dial();
  EXPECT_EQ(rank.await_end(), ErrorCode::closed);
}

void a_timeout_ends_the_link_once() {
  Scenario rank(lower_rank, 50ms);
  rank.lose_connection();
  EXPECT_EQ(rank.await_end(), ErrorCode::peer_silent);
  rank.refuse_dial();
  EXPECT_EQ(rank.end().ends.size(), 1);
}

void the_dial_loop_outlives_a_destroyed_link() {
  Scenario rank(higher_rank);
  rank.lose_connection();
  rank.end().link.reset();
  EXPECT_EQ(rank.verdict_on(1), ChannelVerdict::gone);
  EXPECT_EQ(rank.complete_dial().available(), 0);
  EXPECT_EQ(rank.dials_in_progress(), 0);
}

void a_resumed_link_closes_while_its_dial_is_in_progress() {
  Scenario rank(higher_rank);
  rank.lose_connection();
  EXPECT_TRUE(rank.accepts(1));
  rank.end().link->close(1s);
  EXPECT_EQ(rank.await_end(), ErrorCode::closed);
  EXPECT_EQ(rank.verdict_on(2), ChannelVerdict::gone);
}

// One test runs all the scenarios, because CTest gives each test its own process and so its own counts.
TEST(Reconnector, TakesEveryRowOfItsTable) {
  static std::array<std::uint64_t, fsm::reconnect_table.size()> counts{};
  fsm::ReconnectMachine::row_counts = counts.data();
  lower_rank_dials_and_resends();
  lower_rank_dials_when_told_of_a_loss();
  higher_rank_accepts_only_new_attempts_and_keeps_one_dial_loop();
  a_refusal_ends_the_link();
  a_peer_without_the_link_ends_it();
  a_timeout_ends_the_link_once();
  the_dial_loop_outlives_a_destroyed_link();
  a_resumed_link_closes_while_its_dial_is_in_progress();
  fsm::ReconnectMachine::row_counts = nullptr;
  for (std::size_t row = 0; row < counts.size(); ++row)
    EXPECT_GT(counts.at(row), 0) << fsm::describe(fsm::reconnect_table.at(row));
}

}  // namespace
}  // namespace troupe::test
