// The receives and probes of one rank that have no message yet, which MPI calls the posted receive queue.
#pragma once

#include <troupe/transfer.hpp>

#include "actors/rank/messages/match_index.hpp"
#include "messages/call.hpp"

namespace troupe {

/// Whether a receive or a probe takes messages from this rank.
inline bool accepts_source(const Call& receive, int source) {
  return receive.peer < 0 || receive.peer == source;
}

/// It does not own the calls. A call's `posted_as` is 0 unless it is here.
class PostedReceives {
 public:
  void add(Call& call) {
    index_for(call).add(call);
    call.posted_as = ++posted_;
  }

  void remove(Call& call) noexcept {
    index_for(call).remove(call);
    call.posted_as = 0;
  }

  /// Returns the oldest call that matches a message, or null.
  Call* find(int source, int tag) {
    const auto any = [](const Call& /*call*/) { return true; };
    Call* oldest = exact_.find(match_key(source, tag), any);
    if (wildcards_.empty()) return oldest;
    for (const std::uint64_t key :
         {match_key(any_source, tag), match_key(source, any_tag), match_key(any_source, any_tag)}) {
      Call* const call = wildcards_.find(key, any);
      if (call != nullptr && (oldest == nullptr || call->posted_as < oldest->posted_as)) oldest = call;
    }
    return oldest;
  }

  /// The same, and removes the call.
  Call* take(int source, int tag) {
    Call* const call = find(source, tag);
    if (call != nullptr) remove(*call);
    return call;
  }

  [[nodiscard]] bool empty() const { return exact_.empty() && wildcards_.empty(); }

  void clear() noexcept {
    exact_.clear();
    wildcards_.clear();
  }

 private:
  static std::uint64_t key_of(const Call& call) { return match_key(call.peer, call.tag()); }
  using Index = MatchIndex<Call, &Call::match_links, key_of>;

  Index& index_for(const Call& call) { return call.peer < 0 || call.tag() < 0 ? wildcards_ : exact_; }

  Index exact_;
  Index wildcards_;
  std::uint64_t posted_ = 0;
};

}  // namespace troupe
