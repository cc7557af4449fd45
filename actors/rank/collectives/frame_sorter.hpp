// Sorts incoming frames by call and turn, for collectives that overlap (turn_scheduler.hpp).
//
// A Port, the connection to one peer, delivers frames in the order in which they were sent, and must release
// them in that order. Turns need them in another order. So the sorter indexes the frames where they lie, lets
// a turn read any of them, and releases each once it and all before it have been read. Nothing is copied on
// that path.
//
// Frames that no turn can use yet may fill a port, and then the peer has no credit for a frame that is
// needed. The sorter therefore copies such frames to private memory, the "stash", and releases them.
#pragma once

#include <deque>
#include <map>
#include <memory_resource>
#include <vector>

#include "actors/channel/port.hpp"
#include "actors/rank/collectives/buffer_pool.hpp"
#include "algorithms/communicator_info.hpp"

namespace troupe {

/// A turn, by its call's number and its own number within the call. The order of these is the turns' age.
struct TurnId {
  auto operator<=>(const TurnId&) const = default;

  std::uint64_t call = 0;
  std::size_t turn = 0;
};

/// Serves all of one rank's ports for collectives, on the event loop.
class FrameSorter {
 public:
  /// `memory` supplies the index's nodes, and `buffers` the stash. Both must outlive the sorter.
  FrameSorter(const CommunicatorInfo& group, std::pmr::memory_resource& memory, BufferPool& buffers);

  /// The port's first frame that is not indexed yet, or null.
  [[nodiscard]] const Frame* next_unsorted(const Port& port) const;
  /// Indexes the frame that `next_unsorted` returns. Only the sorter may release it from then on.
  void sort_next(Port& port);

  /// The first unread frame of this turn from the port's peer, or null. It stays valid until `consume` or
  /// `make_room`.
  [[nodiscard, gnu::noinline]] const Frame* find(const Port& port, TurnId turn) const;
  /// Says that the frame which `find` returns has been read.
  [[gnu::noinline]] void consume(Port& port, TurnId turn);
  /// Stashes frames from ports that are more than half full, as far as the rank's `oldest` unfinished turn
  /// may depend on that.
  void make_room(TurnId oldest);

  /// Calls `visit(peer, signature)` for each unread frame of the call with this number.
  template <class Visit>
  void for_each_unread(std::uint64_t call, Visit visit) const {
    for (auto entry = unread_.lower_bound({call}); entry != unread_.end() && entry->first.call == call;
         ++entry)
      visit(entry->first.peer, entry->second.header.signature);
  }

 private:
  /// A peer finishes a turn before it starts the one with the same low bits, so those bits and the order of
  /// arrival are enough to tell turns apart.
  struct Key {
    auto operator<=>(const Key&) const = default;

    std::uint64_t call = 0;
    std::uint8_t turn = 0;
    int peer = 0;
  };

  struct Entry {
    FrameHeader header;
    /// Refers to `header`, and to the payload in the port or in `copy`.
    Frame frame{};
    /// The entry's place in `Source::held`, or null once the frame has been stashed.
    Entry** in_port = nullptr;
    BufferPool::Buffer copy{};
  };

  /// The frames from one peer.
  struct Source {
    Source(Port& its_port, std::pmr::memory_resource& memory) : port(its_port), held(&memory) {}

    Port& port;
    /// The indexed frames that the port has not released, oldest first. One that has been read is null.
    std::pmr::deque<Entry*> held;
    std::size_t stashed_bytes = 0;
    /// The source is in `crowded_`.
    bool is_crowded = false;
  };

  static Key key_of(const Port& port, TurnId turn) {
    return {turn.call, static_cast<std::uint8_t>(turn.turn), port.peer()};
  }
  static void release_read_frames(Source& source);
  /// Stashes the source's oldest held frame. Returns false if that is not needed, or not allowed.
  bool stash_front(Source& source, TurnId oldest);

  std::pmr::memory_resource& memory_;
  BufferPool& buffers_;
  /// The most frames that a port should hold. A link may report released slots only once half are free.
  std::size_t max_held_;
  std::size_t max_stashed_bytes_;
  /// Indexed by peer, and null until the peer has sent a frame.
  std::vector<std::unique_ptr<Source>> sources_;
  /// The sources that may hold more than `max_held_` frames.
  std::vector<Source*> crowded_;
  /// Entries with equal keys are in the order of their arrival.
  std::pmr::multimap<Key, Entry> unread_;
};

}  // namespace troupe
