// Lets a collective avoid copies when its buffers lie in windows, which are memory that peers can reach
// directly through shared memory or RDMA.
//
// A collective runs as a plan: a list of steps, each of which combines its sources into its sinks
// (destinations) for one chunk of data. Normally a chunk for a peer is copied into a slot, a fixed buffer of
// the Port that connects to the peer, and sent as a frame. There are two ways to skip the slot:
// - Lending: the chunk stays in the sender's window, where it is read in place. The sender's call cannot end
//   until the receiver has released the frame, which says that it has finished reading.
// - Offering: a rank whose output is in a window tells its peers where, at the start of the call. They then
//   write finished chunks straight into that output.
//
// Every chunk still has its frame, which says where the data is. So the plan is unchanged, and the ranks need
// not agree on which of them use windows.
#pragma once

#include <vector>

#include "actors/rank/collectives/program.hpp"
#include "actors/rank/one_sided/window_registry.hpp"

namespace troupe {

/// The zero-copy state of one rank's running collective. The Executor asks it how to send each chunk, and
/// where to find each chunk that did not arrive in a slot.
class ZeroCopy {
 public:
  /// For a smaller chunk, a copy is faster than waiting for the receiver to release it.
  static constexpr std::size_t min_bytes = 8U << 10;

  /// How one chunk gets to one peer.
  struct Route {
    enum class Method : std::uint8_t {
      staged,    // copied through the slot, as usual
      lent,      // shared memory: the peer reads it from this rank's window
      stored,    // shared memory: the step stores it in the peer's output
      gathered,  // RDMA: the device copies it from this rank's window to the peer's slot
      written,   // RDMA: the device copies it from this rank's window or slot to the peer's output
    };

    Method method = Method::staged;
    /// Where the step must store the chunk: the peer's output for `stored`, or this rank's slot for a
    /// `written` chunk that is in no window. Otherwise null. For `staged`, the executor finds the slot
    /// itself.
    std::byte* sink = nullptr;
    /// Where the chunk lies on this rank, for `lent`, `gathered` and `written`.
    LocalAddress local{};
    /// The chunk's place in the peer's output, for `written`.
    RemotePlace remote{};
  };

  ZeroCopy(Ports& ports, WindowRegistry& windows) : ports_(ports), windows_(windows) {}

  /// False while the communicator has never had a window.
  [[nodiscard]] bool is_possible() const { return windows_.has_had_window(); }

  [[nodiscard]] static bool has_large_chunks(const Program& program) {
    return std::min(program.chunking.chunk, program.chunking.block) * program.element_bytes >= min_bytes;
  }

  /// Starts a call. Returns false if its chunks are smaller than `min_bytes`, in which case the executor must
  /// not use this object for the call. It returns true even if this rank's buffers are in no window, because
  /// a peer's may be.
  bool begin(const Call& call, const Program& program);
  /// Reads the peer's offers at the front of the port's incoming frames. An offer for the running call is
  /// recorded, one for an earlier call is dropped, and one for a later call is left in the queue.
  void take_offers(Port& port) {
    if (is_possible() && port.front() != nullptr && port.front()->header->kind == FrameKind::offer)
      read_offers(port);
  }

  /// Offers this rank's output to the peers that can write to it. Returns null when done. Otherwise it
  /// returns a port that has no free slot, or whose peer has yet to say whether it can reach the window; call
  /// this again when that port has news.
  Port* make_offers();
  /// Call this after the last step. Returns a port whose peer may still be reading from this rank's window;
  /// call it again when that port has news. If there is none, it ends the call and returns null.
  Port* finish();
  /// Drops the references to the call's windows.
  void release_windows();

  /// Chooses how to send the chunk `range` of `step` to the peer of `port`. `sink` is the step's entry for
  /// that peer. Returns nothing while the peer has yet to say whether it can reach this rank's window. The
  /// port must have a free slot.
  std::optional<Route> route(Port& port, const Step& step, const Operand& sink, const ChunkRange& range);
  /// Sends the chunk's frame, after the step has stored the chunk where the route says.
  void send(Port& port, const Route& route, const Signature& signature, std::size_t bytes, std::uint8_t turn);

  /// Returns the address of an incoming chunk that bypassed the slot: in the sender's window for
  /// FrameKind::lent, and in this rank's output for FrameKind::landed. Throws if the frame is invalid.
  const std::byte* locate(Port& port, const Frame& frame, const Operand& source, const ChunkRange& range);
  /// Forgets which windows the previous step read.
  void begin_step() { borrowed_.clear(); }
  /// Call this after a step has read its sources. If one was a window that its owner has since revoked, as a
  /// failing rank does, the data cannot be trusted, and this returns the port to that peer. Otherwise null.
  [[nodiscard]] Port* revoked_window_port() const;

 private:
  /// A peer's offer of its output, for the collective numbered `call`.
  struct Offer {
    std::uint64_t call = 0;
    OutputOffer place;
    /// Where each block of the output starts, in elements. Empty if the blocks are equal and contiguous.
    std::vector<std::uint64_t> offsets;
  };

  struct BorrowedWindow {
    Port* port;
    const WindowMemory* window;
  };

  [[gnu::noinline]] void find_windows();
  [[gnu::noinline]] void read_offers(Port& port);
  void offer_to(Port& port);
  void keep_offer(Port& port, const Frame& frame);
  /// The window and address at which the chunk lies on this rank after the step, or nulls if it is in none.
  [[nodiscard]] std::pair<const WindowRegistry::WindowRef*, std::byte*> source_in_window(
      const Step& step, const Operand& sink, const ChunkRange& range) const;
  /// The peer's window, and the chunk's offset in it in bytes. The window is null unless the chunk is a final
  /// result that belongs in an output which the peer has offered.
  [[nodiscard]] std::pair<const WindowExposed*, std::uint64_t> destination(Port& port, const Step& step,
                                                                           const Operand& sink,
                                                                           const ChunkRange& range) const;

  Ports& ports_;
  WindowRegistry& windows_;
  const Call* call_ = nullptr;
  const Program* program_ = nullptr;
  Signature signature_;
  /// The windows that hold the call's buffers. Null for a buffer that is in no window. `input_` is also null
  /// if the call works in place, and could overwrite a chunk while a peer reads it.
  WindowRegistry::WindowRef input_;
  WindowRegistry::WindowRef output_;
  /// The peers that have yet to be sent this rank's offer.
  std::vector<int> to_offer_;
  /// The latest offer from each peer, by rank.
  std::map<int, Offer> offers_;
  /// The peers' windows that the current step reads.
  std::vector<BorrowedWindow> borrowed_;
};

}  // namespace troupe
