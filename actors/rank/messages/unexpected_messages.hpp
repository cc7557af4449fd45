// The messages that reached one rank before any receive that matches them, which MPI calls the unexpected
// message queue.
#pragma once

#include <list>
#include <map>
#include <span>
#include <troupe/transfer.hpp>
#include <unordered_map>
#include <vector>

#include "actors/rank/messages/match_index.hpp"
#include "messages/call.hpp"

namespace troupe {

/// A message as it arrives. Its envelope has its tag, type and count. An eager message comes with its
/// payload, and any other leaves it with the sender.
struct IncomingMessage {
  int source;
  const Signature& envelope;
  bool eager;
  const std::byte* payload;
};

/// Keeps the messages in their order of arrival, which for one source is the order of sending. A matched
/// probe may "claim" a message, which hides it from `find` but keeps its place.
class UnexpectedMessages {
 public:
  struct Entry {
    [[nodiscard]] int tag() const { return envelope.tag(); }
    [[nodiscard]] IncomingMessage message() const { return {source, envelope, eager, payload.data()}; }

    int source = 0;
    Signature envelope;
    bool eager = false;
    std::vector<std::byte> payload;
    std::uint64_t claim = 0;
    MatchLinks<Entry> by_both{};
    MatchLinks<Entry> by_tag{};
    MatchLinks<Entry> by_source{};
    std::list<Entry>::iterator position;
  };

  /// Copies the message, whose payload has `payload_bytes`.
  Entry& add(const IncomingMessage& message, std::size_t payload_bytes);
  void remove(Entry& entry);

  /// Returns the oldest message that a receive or a probe matches, or null.
  Entry* find(const Call& call) { return arrived_.empty() ? nullptr : search(call); }
  /// Returns the message that is not eager and has this number among those from `source`, or null.
  Entry* find_envelope(int source, std::uint64_t number);

  void claim(Entry& entry, std::uint64_t claim);
  /// Ends a claim, and returns its message. Returns null if there is no such claim.
  Entry* release(std::uint64_t claim);

 private:
  Entry* search(const Call& call);
  static std::uint64_t both_of(const Entry& entry) { return match_key(entry.source, entry.tag()); }
  static std::uint64_t tag_of(const Entry& entry) { return match_key(any_source, entry.tag()); }
  static std::uint64_t source_of(const Entry& entry) { return match_key(entry.source, any_tag); }

  std::list<Entry> arrived_;
  /// Removed entries are kept with their memory, so that a run of small messages allocates nothing.
  std::list<Entry> spare_;
  // An index for each kind of wildcard, so that no receive has to pass over messages that it does not match.
  MatchIndex<Entry, &Entry::by_both, both_of> by_both_;
  MatchIndex<Entry, &Entry::by_tag, tag_of> by_tag_;
  MatchIndex<Entry, &Entry::by_source, source_of> by_source_;
  std::map<std::pair<int, std::uint64_t>, Entry*> envelopes_;
  std::unordered_map<std::uint64_t, Entry*> claims_;
};

}  // namespace troupe
