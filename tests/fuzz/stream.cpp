// Fuzzes the stream of frames that a StreamLink parses, which is the form in which MMIO carries a link.
#include <algorithm>

#include "messages/wire.hpp"
#include "tests/fuzz/target.hpp"
#include "transport/stream_link.hpp"

namespace troupe::fuzz {
namespace {

// A link that holds some received frames and has sent some of its own, so that the peer can send both valid
// frames and valid credits.
class Receiver final : public StreamLink, LinkObserver {
 public:
  static constexpr Geometry geometry{2, 3, 128};

  explicit Receiver(std::size_t kept) : StreamLink(geometry), kept_(kept) {
    observer_ = this;
    on_credit();
  }

  using StreamLink::consume;
  [[nodiscard]] std::string_view transport() const override { return "fuzz"; }
  [[nodiscard]] PollMode poll_mode() const override { return PollMode::nothing; }
  void start(LinkObserver& /*observer*/) override {}
  void close(Seconds /*linger*/) override {}

 private:
  struct Held {
    std::string_view slot;
    std::string copy;
  };

  void write() override { outgoing_.clear(); }

  void on_frame(Frame frame) override {
    require(frame.header->bytes <= geometry.slot_bytes, "a frame fits its slot");
    const std::string_view payload(reinterpret_cast<const char*>(frame.payload), frame.header->bytes);
    held_.push_back({payload, std::string(payload)});
    require(held_.size() <= geometry.receive_depth, "each frame has a slot");
    for (const Held& held : held_) require(held.slot == held.copy, "a frame stays until it is released");
    if (held_.size() > kept_) {
      held_.erase(held_.begin());
      release();
      flush();
    }
    on_credit();
  }

  void on_credit() override {
    require(flow_control_.credits() <= geometry.send_depth, "credit is given only for frames that were sent");
    while (flow_control_.credits() > 0) put({});
  }

  void on_notice(Notice notice) override { notify(notice); }
  void on_end(const Error& cause) override { throw Error(cause); }

  std::size_t kept_;
  std::vector<Held> held_;
};

// The first byte says how many frames are kept, and the size of the pieces in which the rest arrives.
void read_stream(std::string_view input) {
  if (input.empty()) return;
  const auto choice = static_cast<unsigned char>(input.front());
  Receiver receiver(choice % 4);
  for (auto rest = std::as_bytes(std::span(input.substr(1))); !rest.empty();) {
    const std::size_t piece = std::min<std::size_t>(rest.size(), 1 + choice / 4 * 3);
    receiver.consume(rest.first(piece));
    rest = rest.subspan(piece);
  }
}

std::string frame(FrameKind kind, std::uint32_t sequence, std::uint32_t freed, const std::string& body) {
  return bytes_of(FrameHeader{{}, sequence, freed, static_cast<std::uint32_t>(body.size()), kind}) + body;
}

}  // namespace

Target stream() {
  std::string lap;
  for (std::uint32_t sequence = 0; sequence <= Receiver::geometry.receive_depth; ++sequence)
    lap += frame(FrameKind::chunk, sequence, sequence, std::string(sequence * 40, 'x'));
  return {
      {'z' + lap, '1' + frame(FrameKind::credit, 0, 2, "") + frame(FrameKind::eager, 0, 3, "hello"),
       'p' + frame(FrameKind::notice, 0, 1, encode(Notice(Heartbeat{"queue"}))) +
           frame(FrameKind::clear, 0, 1, ""),
       'q' + frame(FrameKind::notice, 0, 0, encode(Notice(Greeting{}))) + frame(FrameKind::clear, 0, 0, "")},
      read_stream,
      ErrorCode::protocol};
}

}  // namespace troupe::fuzz
