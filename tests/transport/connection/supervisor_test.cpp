// Drives a real ConnectionSupervisor over loopback sockets. The test plays the peer, and decides when each
// dial finishes, so every order of events is reproducible.
#include "transport/connection/supervisor.hpp"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <cstring>

#include "tests/support/errors.hpp"
#include "tests/transport/link_suite.hpp"
#include "transport/sockets/connect.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;
using enum ChannelVerdict;

constexpr int lower_rank = 0;
constexpr int higher_rank = 1;
// The peer's number for the connection.
constexpr std::uint64_t peer_number = 1000;

std::array<std::uint64_t, fsm::connection_table.size()> connection_rows;
std::array<std::uint64_t, fsm::stream_slot_table.size()> slot_rows;

struct Conditions {
  int rank = lower_rank;
  int paths = 1;
  bool resumable = true;
  Seconds peer_timeout = 60s;
  bool ends_when_unused = false;
  const char* peer_ip = "127.0.0.1";
};

// One rank's end of its connection to the other rank.
class Scenario {
 public:
  explicit Scenario(const Conditions& conditions) : conditions_(conditions) {
    fsm::ConnectionMachine::row_counts = connection_rows.data();
    fsm::StreamSlotMachine::row_counts = slot_rows.data();
    ConnectionSupervisor::Options options{.rank = conditions.rank,
                                          .peer = 1 - conditions.rank,
                                          .resumable = conditions.resumable,
                                          .ends_when_unused = conditions.ends_when_unused,
                                          .peer_timeout = conditions.peer_timeout};
    for (int path = 0; path < conditions.paths; ++path)
      options.paths.push_back({"", "", {std::to_string(path)}});
    options.dial = [this](const Path& path, Seconds /*connect_timeout*/, Seconds reply_timeout) {
      reply_timeout_ = reply_timeout;
      return dial(std::stoi(path.remote_ips.at(0)));
    };
    supervisor_ =
        std::make_shared<ConnectionSupervisor>(io_, std::make_shared<PacketPool>(), std::move(options));
  }

  ConnectionSupervisor& supervisor() { return *supervisor_; }
  End& channel() { return channel_; }
  [[nodiscard]] Seconds reply_timeout() const { return reply_timeout_; }
  [[nodiscard]] int dials_in_progress(int path = 0) { return dials_in_progress_[path]; }

  // Starts to open a channel, which makes the supervisor dial if it has had no stream yet.
  void want_channel() {
    launch(io_, open_channel(), [this](const std::exception_ptr& thrown) {
      if (thrown) channel_.ends.push_back(as_error(thrown));
    });
    run_ready_handlers();
  }

  // Opens a channel, with a stream on each of the first `paths`.
  void open(int paths = 1) {
    want_channel();
    for (int path = 0; path < paths; ++path) accept_dial(path);
    run_until(io_, [&] { return channel_.link != nullptr; });
  }

  // Dials as the peer, and returns the verdict. An accepted socket becomes the peer's stream on that path.
  ChannelVerdict request(int path = 0) {
    auto [peer, own] = make_sockets();
    supervisor_->on_request(std::move(own), {1 - conditions_.rank, peer_number, 0, path, 0});
    const ChannelVerdict verdict = expect<StreamReply>(run_to_end(io_, read_message(peer))).verdict;
    if (verdict == accepted) use(path, std::move(peer));
    return verdict;
  }

  // Lets the dial in progress connect, and returns the peer's side of it.
  Stream complete_dial(int path = 0) {
    auto sockets = make_sockets();
    finish_dial(path, [&] { return std::move(sockets.second); });
    return std::move(sockets.first);
  }
  void refuse_dial(int path = 0) {
    finish_dial(path, []() -> Stream { throw ConnectionRefused("nothing listens there"); });
  }
  StreamRequest read_request(Stream& peer) {
    return expect<StreamRequest>(run_to_end(io_, read_message(peer)));
  }

  void accept(int path, Stream peer) {
    await_event([&] { write_message_now(peer, StreamReply{accepted, peer_number}); });
    use(path, std::move(peer));
  }
  StreamRequest accept_dial(int path = 0) {
    Stream peer = complete_dial(path);
    const StreamRequest request = read_request(peer);
    accept(path, std::move(peer));
    return request;
  }
  // Answers the dial in progress with something other than an acceptance, and returns the peer's side of it.
  Stream answer_dial(const SetupMessage& reply) {
    Stream peer = complete_dial();
    read_request(peer);
    write_message_now(peer, reply);
    return peer;
  }

  // These end the peer's stream, with a reset or in good order, and wait until the supervisor has seen it.
  void reset(int path = 0) {
    await_event([&] { reset_socket(streams_.at(path).socket()); });
  }
  void close(int path = 0) {
    await_event([&] { streams_.at(path).socket().shutdown(Socket::shutdown_send); });
  }

  void write(std::string_view bytes, int path = 0) { streams_.at(path).socket().send(asio::buffer(bytes)); }

  // Reads the peer's stream up to the next packet of that kind.
  PacketHeader await_packet(PacketKind kind, int path = 0) {
    for (PacketHeader header;;) {
      read(streams_.at(path), asio::buffer(&header, sizeof header));
      std::string body(header.bytes(), 0);
      read(streams_.at(path), asio::buffer(body));
      if (header.kind == kind) return header;
    }
  }

  // Reads until the supervisor has ended the socket, and returns whether it did so with a reset.
  bool is_reset(Stream& peer) {
    asio::error_code error;
    std::array<char, 4096> ignored{};
    run_until(io_, [&] {
      peer.socket().receive(asio::buffer(ignored), 0, error);
      return error && error != asio::error::would_block;
    });
    return error == asio::error::connection_reset;
  }
  Stream take_stream(int path = 0) { return std::move(streams_.at(path)); }

  ErrorCode await_end() {
    run_until(io_, [&] { return !channel_.ends.empty(); });
    EXPECT_TRUE(supervisor_->has_ended());
    return channel_.ends.front().code();
  }

  void await_dial(int path = 0) {
    run_until(io_, [&] { return dials_in_progress_[path] > 0; });
  }

  void run_ready_handlers() {
    io_.restart();
    io_.poll();
  }

 private:
  Async<> open_channel() {
    const std::shared_ptr<ConnectionLink> link = co_await supervisor_->open_channel();
    if (channel_.link) co_return;
    link->use_slots(geometry);
    link->write_message(ChannelRequest{});
    link->start(channel_);
    channel_.link = link;
  }

  Async<Stream> dial(int path) {
    ++dials_in_progress_[path];
    while (!dial_results_[path]) co_await pause(io_, 1ms);
    --dials_in_progress_[path];
    co_return std::exchange(dial_results_[path], nullptr)();
  }

  void finish_dial(int path, std::function<Stream()> result) {
    dial_results_[path] = std::move(result);
    run_until(io_, [&] { return !dial_results_[path]; });
    run_ready_handlers();
  }

  // Returns the peer's end and then the supervisor's.
  std::pair<Stream, Stream> make_sockets() {
    Socket peer(io_, Endpoint(asio::ip::tcp::endpoint(asio::ip::make_address(conditions_.peer_ip), 0)));
    Socket own(io_);
    peer.connect(listener_.local_endpoint());
    listener_.accept(own);
    for (Socket* socket : {&peer, &own}) prepare_connection(*socket);
    return {Stream(std::move(peer)), Stream(std::move(own))};
  }

  void use(int path, Stream peer) {
    streams_.insert_or_assign(path, std::move(peer));
    run_ready_handlers();
  }

  // Calls `cause`, and waits until the connection's table has taken a row.
  void await_event(const std::function<void()>& cause) {
    const auto before = connection_rows;
    cause();
    run_until(io_, [&] { return connection_rows != before; });
    run_ready_handlers();
  }

  void read(Stream& stream, asio::mutable_buffer rest) {
    run_until(io_, [&] {
      asio::error_code nothing_yet;
      rest += stream.socket().receive(rest, 0, nothing_yet);
      return rest.size() == 0;
    });
  }

  Conditions conditions_;
  Seconds reply_timeout_{};
  asio::io_context io_;
  Listener listener_ = listen_on_loopback(io_);
  std::map<int, Stream> streams_;
  std::map<int, int> dials_in_progress_;
  std::map<int, std::function<Stream()>> dial_results_;
  std::shared_ptr<ConnectionSupervisor> supervisor_;
  End channel_;
};

// Starting.

void callers_share_the_first_dial_and_its_failure() {
  Scenario rank({});
  rank.want_channel();
  rank.want_channel();
  EXPECT_EQ(rank.dials_in_progress(), 1);
  rank.refuse_dial();
  EXPECT_EQ(rank.await_end(), ErrorCode::peer_lost);
  EXPECT_EQ(rank.channel().ends.size(), 2);
}

void only_the_first_path_can_fail_the_first_dial() {
  Scenario rank({.paths = 2});
  rank.want_channel();
  rank.refuse_dial(1);
  EXPECT_FALSE(rank.supervisor().has_ended());
  rank.supervisor().abort({ErrorCode::aborted, "no longer needed"});
  EXPECT_EQ(rank.await_end(), ErrorCode::aborted);
}

void crossing_dials_keep_the_socket_of_the_lower_rank() {
  Scenario lower({.rank = lower_rank});
  lower.want_channel();
  EXPECT_EQ(lower.request(), crossed);
  lower.accept_dial();
  lower.await_packet(PacketKind::open);

  Scenario higher({.rank = higher_rank});
  higher.want_channel();
  EXPECT_EQ(higher.request(), accepted);
  EXPECT_EQ(higher.complete_dial().socket().available(), 0) << "it asked for a stream that it already has";
  higher.await_packet(PacketKind::open);
}

void a_declined_dial_is_repeated_if_the_peers_never_comes() {
  Scenario rank({.rank = higher_rank});
  rank.want_channel();
  const Stream declined = rank.answer_dial(StreamReply{crossed});
  rank.accept_dial();
  rank.await_packet(PacketKind::open);
}

// Losing streams.

void a_new_stream_gets_what_was_not_acknowledged() {
  Scenario rank({});
  rank.open();
  const std::uint64_t opening = rank.await_packet(PacketKind::open).sequence;
  rank.channel().put(10);
  rank.channel().link->flush();
  rank.write(packet_bytes({.acknowledged = opening, .kind = PacketKind::ack}));
  rank.run_ready_handlers();
  rank.reset();
  EXPECT_EQ(rank.accept_dial().peer_connection, peer_number);
  EXPECT_EQ(rank.await_packet(PacketKind::frame).sequence, opening + 1);
  EXPECT_TRUE(rank.channel().ends.empty());
}

void a_request_replaces_a_stream_whose_reset_only_the_peer_saw() {
  Scenario rank({});
  rank.open();
  Stream old = rank.take_stream();
  EXPECT_EQ(rank.request(), accepted);
  EXPECT_TRUE(rank.is_reset(old));
  rank.await_packet(PacketKind::open);
  EXPECT_EQ(rank.dials_in_progress(), 0);
}

// The peer has already dropped the socket of a stale request, so that costs one more dial and nothing else.
void stale_requests_do_no_harm() {
  Scenario rank({.rank = higher_rank});
  rank.open();
  ConnectionSupervisor& supervisor = rank.supervisor();
  EXPECT_EQ(rank.request(), accepted);
  rank.reset();
  const std::uint64_t own_number = rank.accept_dial().connection;
  rank.await_packet(PacketKind::open);

  EXPECT_TRUE(supervisor.matches({0, peer_number, own_number}));
  EXPECT_FALSE(supervisor.matches({0, peer_number, own_number + 1}));
  EXPECT_FALSE(supervisor.matches({0, peer_number - 1}));
  EXPECT_FALSE(supervisor.is_superseded_by({0, peer_number - 1}));
  EXPECT_TRUE(supervisor.is_superseded_by({0, peer_number + 1}));
}

void another_path_takes_over_while_one_is_refused() {
  Scenario rank({.paths = 2});
  rank.open(2);
  rank.reset(0);
  rank.await_packet(PacketKind::open, 1);
  rank.refuse_dial(0);
  rank.accept_dial(0);
  EXPECT_TRUE(rank.channel().ends.empty());
}

void a_late_refusal_does_not_end_a_connection_that_has_resumed() {
  Scenario rank({.rank = higher_rank});
  rank.open();
  rank.reset();
  rank.await_dial();
  EXPECT_EQ(rank.request(), accepted);
  rank.refuse_dial();
  EXPECT_FALSE(rank.supervisor().has_ended());
}

// Ending.

void an_outage_ends_with_a_refusal_or_a_peer_that_has_given_up_or_the_timeout() {
  Scenario refused({});
  refused.open();
  refused.reset();
  refused.refuse_dial();
  EXPECT_EQ(refused.await_end(), ErrorCode::peer_lost);

  for (const StreamReply reply : {StreamReply{gone}, StreamReply{accepted, peer_number + 1}}) {
    Scenario forgotten({});
    forgotten.open();
    forgotten.reset();
    const Stream peer = forgotten.answer_dial(reply);
    EXPECT_EQ(forgotten.await_end(), ErrorCode::peer_silent);
  }

  Scenario silent({.peer_timeout = 200ms});
  silent.open();
  silent.reset();
  EXPECT_EQ(silent.await_end(), ErrorCode::peer_silent);
  silent.refuse_dial();
  EXPECT_EQ(silent.channel().ends.size(), 1);
}

void a_connection_that_cannot_resume_has_only_one_stream() {
  Scenario rank({.resumable = false});
  EXPECT_EQ(rank.request(), accepted);
  rank.want_channel();
  EXPECT_EQ(rank.request(), crossed);
  rank.reset();
  EXPECT_EQ(rank.await_end(), ErrorCode::peer_lost);
  EXPECT_EQ(rank.dials_in_progress(), 0);
}

void an_orderly_close_or_a_malformed_packet_ends_it_at_once() {
  Scenario closed({});
  closed.open();
  closed.close();
  EXPECT_EQ(closed.await_end(), ErrorCode::peer_lost);
  EXPECT_EQ(closed.dials_in_progress(), 0);

  Scenario broken({});
  broken.open();
  broken.write(packet_bytes({.acknowledged = 99, .kind = PacketKind::ack}));
  EXPECT_EQ(broken.await_end(), ErrorCode::protocol);
}

void a_connection_may_end_with_its_last_channel() {
  Scenario gateway({.resumable = false, .ends_when_unused = true});
  gateway.open();
  gateway.channel().link.reset();
  gateway.await_packet(PacketKind::close);
  gateway.run_ready_handlers();
  EXPECT_TRUE(gateway.supervisor().has_ended());
}

void the_other_streams_still_deliver_after_the_peer_has_closed_one() {
  Scenario rank({.paths = 2});
  rank.open(2);
  rank.close(0);
  rank.refuse_dial(0);
  rank.write(packet_bytes({.sequence = 1, .channel = 2}), 1);
  rank.close(1);
  EXPECT_EQ(rank.await_end(), ErrorCode::peer_lost);
  EXPECT_EQ(rank.channel().frames_seen, 1);
}

void a_stream_that_a_proxy_has_closed_is_replaced() {
  Scenario rank({.paths = 2});
  rank.open(2);
  rank.close(0);
  rank.accept_dial(0);
  rank.close(1);
  rank.await_packet(PacketKind::open, 0);
  EXPECT_TRUE(rank.channel().ends.empty());
}

void a_peer_that_ends_while_a_link_is_dead_is_found_to_be_gone() {
  Scenario rank({.paths = 2});
  rank.open(2);
  rank.close(0);
  rank.reset(1);
  rank.refuse_dial(0);
  EXPECT_EQ(rank.await_end(), ErrorCode::peer_lost);
}

// Further streams.

// Only a path between hosts gets further streams, and the supervisor judges that by the addresses. So this
// moves the process into a network namespace whose loopback interface also has `ip`.
bool enter_network_with(const char* ip) {
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
  const FileDescriptor control(socket(AF_INET, SOCK_DGRAM, 0));
  ifreq up{};
  std::ranges::copy(std::string_view("lo"), up.ifr_name);
  up.ifr_flags = IFF_UP;
  ifreq alias{};
  std::ranges::copy(std::string_view("lo:1"), alias.ifr_name);
  std::memcpy(&alias.ifr_addr, asio::ip::tcp::endpoint(asio::ip::make_address(ip), 0).data(),
              sizeof(sockaddr_in));
  checked(ioctl(control.get(), SIOCSIFFLAGS, &up), "bring the loopback interface up");
  checked(ioctl(control.get(), SIOCSIFADDR, &alias), "add an address");
  return true;
}

void a_further_stream_on_a_long_path_is_tried_only_once(const char* peer_ip) {
  Scenario rank({.peer_ip = peer_ip});
  rank.open();
  const std::uint64_t pinged_at = rank.await_packet(PacketKind::ping).value;
  rank.write(packet_bytes({.value = pinged_at - Clock::duration(100s).count(), .kind = PacketKind::pong}));
  rank.run_ready_handlers();
  rank.channel().put(geometry.slot_bytes);
  rank.await_packet(PacketKind::frame);
  Stream peer = rank.complete_dial();
  EXPECT_EQ(rank.read_request(peer).index, 1);
  reset_socket(peer.socket());
  rank.await_packet(PacketKind::ping);
  rank.await_packet(PacketKind::ping);
  EXPECT_EQ(rank.dials_in_progress(), 0);
  EXPECT_TRUE(rank.channel().ends.empty());
}

// One test runs all the scenarios, because CTest gives each test its own process and so its own counts.
TEST(Supervisor, TakesEveryRowOfBothTables) {
  callers_share_the_first_dial_and_its_failure();
  only_the_first_path_can_fail_the_first_dial();
  crossing_dials_keep_the_socket_of_the_lower_rank();
  a_declined_dial_is_repeated_if_the_peers_never_comes();
  a_new_stream_gets_what_was_not_acknowledged();
  a_request_replaces_a_stream_whose_reset_only_the_peer_saw();
  stale_requests_do_no_harm();
  another_path_takes_over_while_one_is_refused();
  a_late_refusal_does_not_end_a_connection_that_has_resumed();
  an_outage_ends_with_a_refusal_or_a_peer_that_has_given_up_or_the_timeout();
  a_connection_that_cannot_resume_has_only_one_stream();
  an_orderly_close_or_a_malformed_packet_ends_it_at_once();
  a_connection_may_end_with_its_last_channel();
  the_other_streams_still_deliver_after_the_peer_has_closed_one();
  a_stream_that_a_proxy_has_closed_is_replaced();
  a_peer_that_ends_while_a_link_is_dead_is_found_to_be_gone();
  const bool has_network = enter_network_with("192.0.2.1");
  if (has_network) a_further_stream_on_a_long_path_is_tried_only_once("192.0.2.1");

  for (std::size_t row = 0; row < connection_rows.size(); ++row)
    EXPECT_GT(connection_rows.at(row), 0) << fsm::describe(fsm::connection_table.at(row));
  for (std::size_t row = 0; row < slot_rows.size(); ++row) {
    const auto& transition = fsm::stream_slot_table.at(row);
    if (!has_network && transition.event == fsm::StreamSlot::Event::gave_up) continue;
    EXPECT_GT(slot_rows.at(row), 0) << fsm::describe(transition);
  }
  if (!has_network) GTEST_SKIP() << "one row needs a network namespace, which this machine does not allow";
}

// The peer may already be using the socket, and would take an orderly close for the end of this process.
TEST(Supervisor, ResetsASocketWhoseReplyItCannotRead) {
  Scenario rank({.paths = 2});
  rank.want_channel();
  rank.accept_dial(1);
  Stream peer = rank.answer_dial(Welcome{});
  EXPECT_TRUE(rank.is_reset(peer));
  EXPECT_FALSE(rank.supervisor().has_ended());
}

TEST(Supervisor, LimitsTheFirstHandshakeToThePeerTimeout) {
  Scenario rank({.peer_timeout = 7s});
  rank.open();
  EXPECT_EQ(rank.reply_timeout(), 7s);
}

TEST(Supervisor, WarnsOfALinkThatIsResetAndThenKeepsRefusing) {
  Scenario rank({.paths = 2});
  rank.open(2);
  rank.reset(1);
  std::string warnings;
  for (int tries = 0; tries < 30 && warnings.empty(); ++tries) {
    testing::internal::CaptureStderr();
    rank.refuse_dial(1);
    warnings = testing::internal::GetCapturedStderr();
  }
  EXPECT_NE(warnings.find("is down: new sockets on it fail"), std::string::npos) << warnings;
}

TEST(Supervisor, EndsIfTheOnlyRequestForItFails) {
  Scenario unused({});
  EXPECT_TRUE(fails([&] { unused.request(1); }, ErrorCode::protocol, "a path that does not exist"));
  EXPECT_TRUE(unused.supervisor().has_ended());

  Scenario wanted({});
  wanted.want_channel();
  EXPECT_TRUE(fails([&] { wanted.request(1); }, ErrorCode::protocol));
  wanted.accept_dial();
  wanted.await_packet(PacketKind::open);
}

}  // namespace
}  // namespace troupe::test
