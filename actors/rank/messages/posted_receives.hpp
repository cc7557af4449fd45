// The receives and probes of one rank that have no message yet, which MPI calls the posted receive queue.
#pragma once

#include <troupe/transfer.hpp>

#include "actors/rank/messages/tag_index.hpp"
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
    (call.tag() == any_tag ? with_any_tag_ : with_tag_).add(call);
    call.posted_as = ++posted_;
  }

  void remove(Call& call) noexcept {
    (call.tag() == any_tag ? with_any_tag_ : with_tag_).remove(call);
    call.posted_as = 0;
  }

  /// Returns the oldest call that matches a message, or null.
  Call* find(int source, int tag) {
    const auto accepts = [source](const Call& call) { return accepts_source(call, source); };
    Call* const call = with_tag_.find(tag, accepts);
    Call* const wildcard = with_any_tag_.find(any_tag, accepts);
    return wildcard != nullptr && (call == nullptr || wildcard->posted_as < call->posted_as) ? wildcard
                                                                                             : call;
  }

  /// The same, and removes the call.
  Call* take(int source, int tag) {
    Call* const call = find(source, tag);
    if (call != nullptr) remove(*call);
    return call;
  }

  [[nodiscard]] bool empty() const { return with_tag_.empty() && with_any_tag_.empty(); }

  void clear() noexcept {
    with_tag_.clear();
    with_any_tag_.clear();
  }

 private:
  TagIndex<Call> with_tag_;
  TagIndex<Call> with_any_tag_;
  std::uint64_t posted_ = 0;
};

}  // namespace troupe
