// Reading and writing a Stream after its handshake, with and without TLS.
#include "transport/sockets/stream.hpp"

#include <gmock/gmock.h>
#include <malloc.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <random>

#include "messages/enum_names.hpp"
#include "messages/wire.hpp"
#include "platform/os/system.hpp"
#include "tests/transport/sockets/relayed_pair.hpp"
#include "transport/sockets/setup_messages.hpp"
#include "transport/sockets/tls_session.hpp"

namespace troupe::test {
namespace {

std::string random_bytes(std::size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, 0);
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

// Cuts the start of `bytes` into up to 8 pieces, which are empty, small, or larger than a record.
template <class Buffer>
std::vector<Buffer> random_pieces(Buffer bytes, std::mt19937& random) {
  std::vector<Buffer> pieces;
  for (std::size_t count = 1 + random() % 8; count > 0; --count) {
    const std::size_t limit = std::array{1, 100, 20'000, 100'000}[random() % 4];
    pieces.push_back(asio::buffer(bytes, random() % limit));
    bytes += pieces.back().size();
  }
  return pieces;
}

void await_events(Stream& stream, short events) {
  pollfd watched{stream.socket().native_handle(), events, 0};
  ASSERT_EQ(poll(&watched, 1, 20'000), 1);
}

int bytes_in_kernel(Stream& stream) {
  int bytes = 0;
  ioctl(stream.socket().native_handle(), FIONREAD, &bytes);
  return bytes;
}

void write_text(Stream& stream, std::string_view text) {
  const asio::const_buffer piece = asio::buffer(text);
  asio::error_code error;
  ASSERT_EQ(stream.write_some({&piece, 1}, 0, error), text.size()) << error.message();
  ASSERT_FALSE(stream.has_unsent());
}

std::string read_text(Stream& stream, std::size_t max_bytes, asio::error_code& error) {
  std::string text(max_bytes, 0);
  const asio::mutable_buffer piece = asio::buffer(text);
  text.resize(stream.read_some({&piece, 1}, error));
  return text;
}

Async<> shake_hands(Stream& stream, bool listens, Encryption encryption) {
  if (listens) {
    co_await handshake_as_listener(stream, Digest(), encryption);
  } else {
    co_await handshake_as_dialler(stream, Digest(), encryption);
  }
}

Async<> start_tls(Stream& stream, TlsRole role, std::uint32_t records_per_key) {
  auto session = std::make_unique<TlsSession>(role, Digest(), records_per_key);
  const bool known = co_await session->handshake(stream.socket(), nullptr);
  EXPECT_TRUE(known);
  stream.encrypt_with(std::move(session));
}

class StreamPair : public testing::Test {
 protected:
  void open() {
    auto [one, other] = loopback_sockets(io_);
    writer_ = Stream(std::move(one));
    reader_ = Stream(std::move(other));
  }

  void run(Async<> one, Async<> other) {
    int running = 2;
    const auto done = [&](const std::exception_ptr& thrown) {
      --running;
      if (thrown) ADD_FAILURE() << as_error(thrown).what();
    };
    launch(io_, std::move(one), done);
    launch(io_, std::move(other), done);
    run_until(io_, [&] { return running == 0; });
  }

  void connect(Encryption encryption) {
    open();
    run(shake_hands(writer_, false, encryption), shake_hands(reader_, true, encryption));
    ASSERT_EQ(writer_.is_encrypted(), encryption == Encryption::required);
  }

  asio::io_context io_;
  Stream writer_{Socket(io_)};
  Stream reader_{Socket(io_)};
  asio::error_code error_;
};

class AnyStream : public StreamPair, public testing::WithParamInterface<Encryption> {
 protected:
  void SetUp() override { connect(GetParam()); }
};

INSTANTIATE_TEST_SUITE_P(, AnyStream, testing::Values(Encryption::off, Encryption::required),
                         [](const auto& each) { return std::string(enum_name(each.param)); });

TEST_P(AnyStream, CarriesPiecesOfAnySizeThroughAFullSocket) {
  writer_.socket().set_option(Socket::send_buffer_size(70'000));
  const std::string sent = random_bytes(8 << 20);
  std::string received(sent.size(), 0);
  asio::const_buffer to_send = asio::buffer(sent);
  asio::mutable_buffer to_receive = asio::buffer(received);
  std::mt19937 random(1);
  int partial_writes = 0;
  while (to_receive.size() > 0) {
    for (error_ = {}; !error_ && to_send.size() > 0;) {
      const auto pieces = random_pieces(to_send, random);
      const std::size_t taken = writer_.write_some(pieces, MSG_EOR, error_);
      ASSERT_TRUE(!error_ || (error_ == asio::error::would_block && taken == 0)) << error_.message();
      if (taken > 0 && taken < asio::buffer_size(pieces)) ++partial_writes;
      to_send += taken;
    }
    writer_.flush(error_);
    ASSERT_EQ(writer_.has_unsent(), error_ == asio::error::would_block);
    // The reader trusts a short read, as the event loop does, so bytes that one left behind cause a hang.
    ASSERT_NO_FATAL_FAILURE(await_events(reader_, POLLIN));
    for (bool was_filled = true; was_filled && to_receive.size() > 0;) {
      const auto pieces = random_pieces(to_receive, random);
      const std::size_t stored = reader_.read_some(pieces, error_);
      ASSERT_TRUE(!error_ || (error_ == asio::error::would_block && stored == 0)) << error_.message();
      was_filled = stored == asio::buffer_size(pieces);
      to_receive += stored;
    }
    ASSERT_FALSE(reader_.has_unread());
  }
  EXPECT_TRUE(received == sent);
  EXPECT_GT(partial_writes, 0);
}

TEST_P(AnyStream, DoesNotBlockAndKeepsItsBytesWhenMoved) {
  EXPECT_EQ(read_text(reader_, 10, error_), "");
  EXPECT_EQ(error_, asio::error::would_block);
  write_text(writer_, "pay 100");
  await_events(reader_, POLLIN);
  EXPECT_EQ(read_text(reader_, 4, error_), "pay ");
  EXPECT_TRUE(reader_.has_unread() || bytes_in_kernel(reader_) > 0);
  Stream moved = std::move(reader_);
  EXPECT_EQ(read_text(moved, 10, error_), "100");
  EXPECT_FALSE(moved.has_unread());
}

TEST_P(AnyStream, GivesItsLastBytesAndThenTheEnd) {
  write_text(writer_, "last");
  writer_.socket().close();
  await_events(reader_, POLLRDHUP);
  EXPECT_EQ(read_text(reader_, 10, error_), "last");
  EXPECT_FALSE(error_);
  EXPECT_EQ(read_text(reader_, 10, error_), "");
  EXPECT_EQ(error_, asio::error::eof);
}

TEST_P(AnyStream, ReportsAResetAndRaisesNoSignalOnWriting) {
  writer_.socket().set_option(Socket::linger(true, 0));
  writer_.socket().close();
  await_events(reader_, POLLRDHUP);
  read_text(reader_, 10, error_);
  EXPECT_EQ(error_, asio::error::connection_reset);
  EXPECT_THROW(write_message_now(reader_, Welcome{}), std::system_error);
}

Async<> send_messages(Stream& stream, std::string long_text) {
  const Welcome first{long_text};
  co_await write_message(stream, encode(SetupMessage(first)));
  write_message_now(stream, Welcome{"second"});
  co_await write_all(stream, asio::buffer("rest", 4));
}

Async<> expect_messages(Stream& stream, std::string long_text) {
  const SetupMessage first = co_await read_message(stream);
  EXPECT_TRUE(expect<Welcome>(first).token == long_text);
  const SetupMessage second = co_await read_message(stream);
  EXPECT_EQ(expect<Welcome>(second).token, "second");
  std::string rest(4, 0);
  co_await read_exactly(stream, asio::buffer(rest));
  EXPECT_EQ(rest, "rest");
}

TEST_P(AnyStream, LeavesWhatFollowsAMessage) {
  const std::string long_text(200'000, 'x');
  run(send_messages(writer_, long_text), expect_messages(reader_, long_text));
}

using TlsStream = StreamPair;
constexpr int record_overhead = 22;

TEST_F(TlsStream, GathersSmallPiecesIntoOneRecord) {
  connect(Encryption::required);
  const std::vector<asio::const_buffer> pieces(50, asio::buffer("0123456789", 10));
  ASSERT_EQ(writer_.write_some(pieces, 0, error_), 500U);
  await_events(reader_, POLLIN);
  EXPECT_EQ(bytes_in_kernel(reader_), 500 + record_overhead);
}

TEST_F(TlsStream, GivesTheBytesBeforeAForgeryAndThenAnError) {
  connect(Encryption::required);
  write_text(writer_, "good");
  writer_.socket().send(asio::buffer(std::string("\x17\x03\x03\x00\x20", 5) + std::string(32, 'x')));
  write_text(writer_, "later");
  writer_.socket().shutdown(Socket::shutdown_send);
  await_events(reader_, POLLRDHUP);
  std::string text(20, '.');
  const asio::mutable_buffer piece = asio::buffer(text);
  EXPECT_EQ(reader_.read_some({&piece, 1}, error_), 4U);
  EXPECT_FALSE(error_);
  EXPECT_EQ(text, "good................");
  EXPECT_TRUE(reader_.has_unread());
  for (int again = 0; again < 2; ++again) {
    EXPECT_EQ(read_text(reader_, 20, error_), "");
    EXPECT_EQ(error_, std::errc::bad_message);
    EXPECT_FALSE(reader_.has_unread());
  }
}

TEST_F(TlsStream, RefusesARecordThatIsSentTwice) {
  connect(Encryption::required);
  write_text(writer_, "pay 100");
  await_events(reader_, POLLIN);
  std::string record(7 + record_overhead, 0);
  ASSERT_EQ(reader_.socket().receive(asio::buffer(record), MSG_PEEK), record.size());
  EXPECT_EQ(read_text(reader_, 20, error_), "pay 100");
  writer_.socket().send(asio::buffer(record));
  await_events(reader_, POLLIN);
  EXPECT_EQ(read_text(reader_, 20, error_), "");
  EXPECT_EQ(error_, std::errc::bad_message);
}

TEST_F(TlsStream, ChangesItsKeyAfterSoManyRecords) {
  open();
  run(start_tls(writer_, TlsRole::dialler, 3), start_tls(reader_, TlsRole::listener, 3));
  for (int record = 0; record < 10; ++record) {
    write_text(writer_, "x");
    await_events(reader_, POLLIN);
    EXPECT_EQ(bytes_in_kernel(reader_) > 1 + record_overhead, record > 0 && record % 3 == 0) << record;
    EXPECT_EQ(read_text(reader_, 20, error_), "x");
  }
}

TEST_F(TlsStream, HoldsNoBuffersWhileIdle) {
  constexpr std::size_t pairs = 50;
  std::vector<Stream> idle;
  idle.reserve(2 * (pairs + 1));
  const std::string text(20'000, 'x');
  const auto use_a_pair = [&] {
    connect(Encryption::required);
    write_text(writer_, text);
    for (std::size_t left = text.size(); left > 0; left -= read_text(reader_, left + 1, error_).size())
      ASSERT_NO_FATAL_FAILURE(await_events(reader_, POLLIN));
    idle.push_back(std::move(writer_));
    idle.push_back(std::move(reader_));
  };
  use_a_pair();
  const std::size_t before = mallinfo2().uordblks;
  if (before == 0) GTEST_SKIP() << "a sanitizer has replaced the allocator whose figures this test reads";
  for (std::size_t pair = 0; pair < pairs; ++pair) use_a_pair();
  // OpenSSL's own state takes about 15 KiB. Each buffer would add at least 16 KiB to that.
  EXPECT_LT((mallinfo2().uordblks - before) / (2 * pairs), 28U << 10);
}

}  // namespace
}  // namespace troupe::test
