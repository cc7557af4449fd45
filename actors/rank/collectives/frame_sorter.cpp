#include "actors/rank/collectives/frame_sorter.hpp"

#include <algorithm>
#include <utility>

namespace troupe {

FrameSorter::FrameSorter(const CommunicatorInfo& group, std::pmr::memory_resource& memory,
                         BufferPool& buffers)
    : memory_(memory),
      buffers_(buffers),
      max_held_(group.collective_geometry().receive_depth / 2),
      max_stashed_bytes_(group.overlap.stash_bytes()),
      sources_(group.size()),
      unread_(&memory) {}

const Frame* FrameSorter::next_unsorted(const Port& port) const {
  const Source* const source = sources_[port.peer()].get();
  return port.peek(source != nullptr ? source->held.size() : 0);
}

void FrameSorter::sort_next(Port& port) {
  const Frame frame = *next_unsorted(port);
  std::unique_ptr<Source>& source = sources_[port.peer()];
  if (!source) source = std::make_unique<Source>(port, memory_);
  const Key key = key_of(port, {frame.header->signature.call, frame.header->turn});
  Entry& entry = unread_.emplace(key, Entry{*frame.header})->second;
  entry.frame = {&entry.header, frame.payload};
  entry.in_port = &source->held.emplace_back(&entry);
  if (source->held.size() > max_held_ && !std::exchange(source->is_crowded, true))
    crowded_.push_back(source.get());
}

const Frame* FrameSorter::find(const Port& port, TurnId turn) const {
  const Key key = key_of(port, turn);
  const auto entry = unread_.lower_bound(key);
  return entry != unread_.end() && entry->first == key ? &entry->second.frame : nullptr;
}

void FrameSorter::consume(Port& port, TurnId turn) {
  Source& source = *sources_[port.peer()];
  const auto entry = unread_.lower_bound(key_of(port, turn));
  if (entry->second.in_port != nullptr) {
    *entry->second.in_port = nullptr;
  } else {
    source.stashed_bytes -= entry->second.header.bytes + OverlapLimits::frame_overhead;
  }
  unread_.erase(entry);
  release_read_frames(source);
}

void FrameSorter::release_read_frames(Source& source) {
  for (; !source.held.empty() && source.held.front() == nullptr; source.held.pop_front())
    source.port.release();
}

void FrameSorter::make_room(TurnId oldest) {
  for (Source* source : crowded_) {
    while (source->held.size() > max_held_ && stash_front(*source, oldest)) release_read_frames(*source);
    source->is_crowded = source->held.size() > max_held_;
  }
  std::erase_if(crowded_, [](const Source* source) { return !source->is_crowded; });
}

// In both cases in which this refuses, the peer has already finished the oldest turn, or has as many frames
// of that turn in flight as a plan may need. So a peer that only sends cannot run far ahead.
bool FrameSorter::stash_front(Source& source, TurnId oldest) {
  Entry& entry = *source.held.front();
  const FrameHeader& header = entry.header;
  const bool is_of_later_turn =
      key_of(source.port, {header.signature.call, header.turn}) != key_of(source.port, oldest);
  if (header.kind == FrameKind::turn_chunk && is_of_later_turn) return false;
  if (source.stashed_bytes >= max_stashed_bytes_) return false;

  entry.copy = buffers_.take(header.bytes);
  if (header.bytes > 0) {
    std::copy_n(entry.frame.payload, header.bytes, entry.copy.get());
    entry.frame.payload = entry.copy.get();
  }
  source.stashed_bytes += header.bytes + OverlapLimits::frame_overhead;
  *std::exchange(entry.in_port, nullptr) = nullptr;
  return true;
}

}  // namespace troupe
