#include "actors/rank/messages/unexpected_messages.hpp"

#include <algorithm>

#include "actors/rank/messages/posted_receives.hpp"

namespace troupe {

UnexpectedMessages::Entry& UnexpectedMessages::add(const IncomingMessage& message,
                                                   std::size_t payload_bytes) {
  if (spare_.empty()) spare_.emplace_front();
  Entry& entry = spare_.front();
  entry.source = message.source;
  entry.envelope = message.envelope;
  entry.eager = message.eager;
  entry.payload.assign(message.payload, message.payload + payload_bytes);
  entry.position = spare_.begin();
  by_tag_.add(entry);
  arrived_.splice(arrived_.end(), spare_, entry.position);
  return entry;
}

void UnexpectedMessages::remove(Entry& entry) {
  constexpr std::size_t max_spare = 32;
  constexpr std::size_t max_spare_payload = 16U << 10;
  // Only the entry that will be used next keeps a large payload's memory.
  if (!spare_.empty() && spare_.front().payload.capacity() > max_spare_payload) spare_.pop_front();
  by_tag_.remove(entry);
  spare_.splice(spare_.begin(), arrived_, entry.position);
  if (spare_.size() > max_spare) spare_.pop_back();
}

UnexpectedMessages::Entry* UnexpectedMessages::search(const Call& call) {
  const auto accepts = [&](const Entry& entry) {
    return entry.claim == 0 && accepts_source(call, entry.source);
  };
  if (call.tag() != any_tag) return by_tag_.find(call.tag(), accepts);
  const auto found = std::ranges::find_if(arrived_, accepts);
  return found != arrived_.end() ? &*found : nullptr;
}

void UnexpectedMessages::claim(Entry& entry, std::uint64_t claim) {
  claims_.emplace(claim, &entry);
  entry.claim = claim;
}

UnexpectedMessages::Entry* UnexpectedMessages::release(std::uint64_t claim) {
  const auto released = claims_.extract(claim);
  if (!released) return nullptr;
  released.mapped()->claim = 0;
  return released.mapped();
}

}  // namespace troupe
