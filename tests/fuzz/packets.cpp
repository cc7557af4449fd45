// Fuzzes the packets that arrive on the two TCP streams of a Connection that has open channels.
#include "messages/wire.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/transport/connection/connection_end.hpp"

namespace troupe::fuzz {
namespace {

using test::packet_bytes;

constexpr Geometry slots{2, 3, 128};
constexpr std::uint32_t expected_bytes = 100;
// The peer's numbers for the two channels that the fuzzed end opens.
constexpr std::uint64_t first_channel = 2;
constexpr std::uint64_t second_channel = 4;

// Keeps `kept` frames, keeps its slots full, and always expects a frame, so that the peer can send both valid
// frames and valid credit.
class Owner final : LinkObserver {
 public:
  Owner(std::shared_ptr<ConnectionLink> link, std::size_t kept) : link_(std::move(link)), kept_(kept) {
    link_->use_slots(slots);
    link_->write_message(ChannelRequest{{}, slots});
    link_->start(*this);
    expect_frame();
    on_credit();
    link_->flush();
  }

  /// Throws the link's error if it has refused the peer's data.
  void report() const {
    if (end_ && end_->code() != ErrorCode::peer_lost) throw Error(*end_);
  }

 private:
  struct Held {
    std::string_view payload;
    std::string copy;
  };

  // Each place is an allocation of its own, so that the sanitizer sees a write beyond it.
  void expect_frame() {
    link_->outbox().borrower->expect(frames_seen_, {.signature = {}, .bytes = expected_bytes},
                                     places_.emplace_back(expected_bytes).data());
  }

  void on_frame(Frame frame) override {
    require(!end_, "nothing follows a link's end");
    require(frame.header->bytes <= slots.slot_bytes, "a frame fits its slot");
    require(frame.header->sequence == frames_seen_++, "frames arrive once and in order");
    const std::string_view payload(reinterpret_cast<const char*>(frame.payload), frame.header->bytes);
    held_.push_back({payload, std::string(payload)});
    for (const Held& held : held_) require(held.payload == held.copy, "a frame stays until it is released");
    if (held_.size() > kept_) {
      held_.erase(held_.begin());
      link_->release();
    }
    expect_frame();
    on_credit();
    link_->flush();
  }

  void on_credit() override {
    require(link_->flow_control().credits() <= slots.send_depth,
            "credit is given only for frames that were sent");
    while (link_->flow_control().credits() > 0 && link_->flow_control().sent() < 8) link_->put({});
  }

  void on_notice(Notice notice) override {
    require(!end_, "nothing follows a link's end");
    link_->notify(notice);
  }

  void on_end(const Error& cause) override {
    require(!end_, "a link ends once");
    end_ = cause;
  }

  std::deque<std::vector<std::byte>> places_;
  std::shared_ptr<ConnectionLink> link_;
  std::size_t kept_;
  std::uint64_t frames_seen_ = 0;
  std::vector<Held> held_;
  std::optional<Error> end_;
};

// The input is a series of pieces. Each starts with a byte whose lowest bit picks the stream, and whose other
// bits give the length of the rest.
void read_packets(std::string_view input) {
  static asio::io_context io;
  static Listener listener = test::listen_on_loopback(io);
  io.restart();
  io.poll();
  test::ConnectionEnd end(io, 1U << 20);
  std::vector<Socket> peers;
  for (int stream = 0; stream < 2; ++stream) {
    auto [peer, own] = test::connect_sockets(io, listener);
    peers.push_back(std::move(peer));
    end.connection->add_stream(Stream(std::move(own)));
  }
  const Owner releasing(end.connection->open_channel(), 1);
  const Owner hoarding(end.connection->open_channel(), SIZE_MAX);
  while (!input.empty() && !end.end) {
    const auto choice = static_cast<unsigned char>(input.front());
    const std::string_view piece = input.substr(1, choice / 2);
    input.remove_prefix(1 + piece.size());
    peers[choice % 2].send(asio::buffer(piece));
    end.connection->poll();
    end.connection->arm();
  }
  // A reset leaves no port waiting, of which a long run would soon have none.
  for (Socket& peer : peers) test::reset_socket(peer);
  end.connection->abandon();
  if (end.end) throw Error(*end.end);
  releasing.report();
  hoarding.report();
}

std::string on_stream(int stream, std::string_view bytes) {
  std::string pieces;
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, 127);
    pieces.append(1, static_cast<char>(2 * piece.size() + stream)).append(piece);
    bytes.remove_prefix(piece.size());
  }
  return pieces;
}

std::string frame_bytes(std::uint64_t sequence, std::uint64_t channel, std::uint32_t number,
                        std::size_t bytes) {
  return packet_bytes(
      {.sequence = sequence, .channel = channel, .frame = {.signature = {}, .sequence = number}},
      std::string(bytes, 'x'));
}

}  // namespace

Target packets() {
  using enum PacketKind;
  const std::string first = frame_bytes(1, first_channel, 0, expected_bytes);
  const std::string overtaking =
      on_stream(1, frame_bytes(2, first_channel, 1, 7) + frame_bytes(3, second_channel, 0, 128)) +
      on_stream(0, first + frame_bytes(4, first_channel, 2, expected_bytes));
  const std::string resent =
      on_stream(0, first.substr(0, 120)) + on_stream(1, first) + on_stream(0, first.substr(120));
  const std::string control = on_stream(
      0, packet_bytes({.value = 5, .kind = ping}) + packet_bytes({.value = 5, .kind = pong}) +
             packet_bytes({.acknowledged = 2, .kind = ack}) +
             packet_bytes({.sequence = 1, .value = 1U << 20, .kind = window}) +
             packet_bytes({.sequence = 2, .channel = first_channel, .value = frame_cost(0), .kind = credit}) +
             packet_bytes({.sequence = 3, .channel = first_channel, .kind = notice},
                          encode(Notice(Heartbeat{"queue"}))) +
             packet_bytes({.sequence = 4, .channel = second_channel, .kind = close}));
  const std::string opening = on_stream(
      1, packet_bytes({.sequence = 1, .channel = 3, .kind = open}, encode(SetupMessage(ChannelReply{}))) +
             frame_bytes(2, 3, 0, 1) + packet_bytes({.sequence = 3, .channel = 3, .kind = close}));
  return {{overtaking, resent, control, opening}, read_packets, ErrorCode::protocol};
}

}  // namespace troupe::fuzz
