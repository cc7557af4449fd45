// Lets a collective's chunks skip their slots where buffers lie in windows. The plan stays as it is: each
// chunk still has its frame, which then only says where the chunk is. So each rank decides for itself.
//
// A chunk in the sender's window is lent, and the call ends when it has been given back. A rank whose output
// is in a window offers it first, and a peer that has the offer writes finished chunks straight there.
#pragma once

#include <vector>

#include "actors/rank/collectives/program.hpp"
#include "actors/rank/one_sided/window_registry.hpp"

namespace troupe {

class ZeroCopy {
 public:
  /// A smaller chunk is copied sooner than it is given back.
  static constexpr std::size_t min_bytes = 8U << 10;

  /// How one chunk gets to one peer.
  struct Route {
    enum class Method : std::uint8_t {
      staged,     // through the slot
      lent,       // the peer reads it from this rank's window
      stored,  // the step stores it in the peer's output
      gathered,   // RDMA takes it from this rank's window to the slot
      written,    // RDMA takes it from there, or from the outbox, to the peer's output
    };

    Method method = Method::staged;
    /// Where the step must store the chunk; null if it need not, or if it is staged.
    std::byte* sink = nullptr;
    LocalAddress local{};
    RemoteAddress remote{};
  };

  ZeroCopy(Ports& ports, WindowRegistry& windows) : ports_(ports), windows_(windows) {}

  [[nodiscard]] bool is_possible() const { return windows_.has_had_window(); }

  /// False if the call's chunks are too small for a shortcut, so that it needs no more of this.
  bool begin(const Call& call, const Program& program);
  /// Reads the offers at the port's front, but for those of calls that have not begun.
  void take_offers(Port& port) {
    if (is_possible() && port.front() != nullptr && port.front()->header->kind == FrameKind::offer)
      read_offers(port);
  }

  // Each gives the port that it must wait for, or null.
  Port* make_offers();
  Port* finish();
  /// Lets go of the call's windows.
  void release_windows();

  /// Empty while the peer has yet to say whether it can reach a window. The port must have credit.
  std::optional<Route> route(Port& port, const Step& step, const Operand& sink, const ChunkRange& slice);
  void send(Port& port, const Route& route, const Signature& signature, std::size_t bytes);

  /// Where the chunk lies that a `lent` or `landed` frame stands for.
  const std::byte* locate(Port& port, const Frame& frame, const Operand& source, const ChunkRange& slice);
  void begin_step() { borrowed_.clear(); }
  /// A port whose peer has given up a window that this step read, or null.
  [[nodiscard]] Port* revoked_loan() const;

 private:
  struct Offer {
    std::uint64_t call = 0;
    OutputOffer place;
    std::vector<std::uint64_t> offsets;
  };

  struct Loan {
    Port* port;
    const WindowMemory* window;
  };

  [[gnu::noinline]] void find_windows();
  [[gnu::noinline]] void read_offers(Port& port);
  void offer_to(Port& port);
  void keep_offer(Port& port, const Frame& frame);
  [[nodiscard]] std::pair<const WindowRegistry::WindowRef*, std::byte*> source_in_window(const Step& step,
                                                                          const Operand& sink,
                                                                          const ChunkRange& slice) const;
  [[nodiscard]] std::pair<const WindowExposed*, std::uint64_t> destination(Port& port, const Step& step,
                                                                           const Operand& sink,
                                                                           const ChunkRange& slice) const;

  Ports& ports_;
  WindowRegistry& windows_;
  const Call* call_ = nullptr;
  const Program* program_ = nullptr;
  Signature signature_;
  /// Null for a buffer that is in no window, or cannot be lent.
  WindowRegistry::WindowRef input_;
  WindowRegistry::WindowRef output_;
  std::vector<int> to_offer_;
  std::map<int, Offer> offers_;
  std::vector<Loan> borrowed_;
};

}  // namespace troupe
