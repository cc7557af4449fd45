// Checks the example transport of docs/extending.md. It is not in the library's registry, so the tests give
// it to two socket networks beside the registered transports.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "transport/socket_network.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe {
extern const Transport unix_transport;
}

namespace troupe::test {
namespace {

using testing::HasSubstr;
using Names = std::vector<std::string>;

class ExampleTransport : public testing::Test, public LinkObserver {
 protected:
  static constexpr Geometry geometry{2, 2, 64};

  ExampleTransport() { transports_.push_back(&unix_transport); }

  // Dials until there is a link or an error. The dialler believes that the listener allows the same
  // transports.
  void connect(const Names& dialler_allows, const Names& listener_allows) {
    Membership listening;
    listening.rank = 1;
    const std::string name = "troupe-test-" + random_token();
    listening.local_listener = listen(io_, local_endpoint(name));
    listening.ip_listener = listen(io_, asio::ip::tcp::endpoint(asio::ip::address_v4::loopback(), 0));
    const std::uint16_t port =
        ip_of(listening.ip_listener->local_endpoint()).value_or(asio::ip::tcp::endpoint()).port();
    listener_ = make_socket_network(io_, std::move(listening), allowing(listener_allows), transports_);
    listener_->accept(
        [this](const ChannelOffer& offer) { accepted_ = offer.answer(ChannelVerdict::accepted); },
        [](const Shortage& shortage) { ADD_FAILURE() << shortage.cause.what(); });

    dialler_ = make_socket_network(io_, Membership(), allowing(dialler_allows), transports_);
    dialler_->dial({.job_rank = 1,
                    .request = {{.peer_rank = 1}, geometry, 0},
                    .is_wanted = [this] { return !dialled_; },
                    .on_linked = [this](std::shared_ptr<Link> link) { dialled_ = std::move(link); },
                    .on_failed = [this](const Error& error) { failure_ = error.what(); },
                    .address = PeerAddress{name, port, {"127.0.0.1"}, dialler_allows}});
    while (!dialled_ && failure_.empty()) io_.run_one();
  }

  static Settings allowing(Names transports) {
    Settings settings;
    settings.transports = std::move(transports);
    return settings;
  }

  void on_frame(Frame frame) override {
    received_.assign(frame.payload, frame.payload + frame.header->bytes);
  }
  void on_credit() override {}
  void on_notice(Notice /*notice*/) override {}
  void on_end(const Error& cause) override { failure_ = cause.what(); }

  asio::io_context io_;
  std::vector<const Transport*> transports_{registered_transports().begin(), registered_transports().end()};
  std::unique_ptr<Network> listener_;
  std::unique_ptr<Network> dialler_;
  std::shared_ptr<Link> accepted_;
  std::shared_ptr<Link> dialled_;
  std::vector<std::byte> received_;
  std::string failure_;
};

TEST_F(ExampleTransport, CarriesAFrame) {
  connect({"unix", "tcp"}, {"tcp", "unix"});
  ASSERT_TRUE(dialled_ && accepted_) << failure_;
  EXPECT_EQ(dialled_->transport(), "unix");
  EXPECT_EQ(accepted_->transport(), "unix");

  accepted_->start(*this);
  dialled_->start(*this);
  *dialled_->outbox().allocator->allocate(0, 1) = std::byte{42};
  dialled_->put({.signature = {}, .bytes = 1});
  dialled_->flush();
  while (received_.empty() && failure_.empty()) io_.run_one();
  EXPECT_EQ(received_, std::vector{std::byte{42}}) << failure_;
}

TEST_F(ExampleTransport, FallsBackToTcpIfTheListenerLeavesItOut) {
  connect({"unix", "tcp"}, {"tcp"});
  ASSERT_TRUE(dialled_ && accepted_) << failure_;
  EXPECT_EQ(dialled_->transport(), "tcp");
  EXPECT_EQ(accepted_->transport(), "tcp");
}

std::string read_source(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(SOURCE_FOLDER "/" + path).rdbuf();
  return text.str();
}

TEST(ExampleTransportSource, IsWhatTheManualShows) {
  EXPECT_THAT(read_source("docs/extending.md"),
              HasSubstr("```cpp\n" + read_source("tests/transport/example/unix_transport.cpp") + "```\n"));
}

}  // namespace
}  // namespace troupe::test
