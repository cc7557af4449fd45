#include "actors/rank/messages/unexpected_messages.hpp"

#include <algorithm>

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
  arrived_.splice(arrived_.end(), spare_, entry.position);
  by_both_.add(entry);
  by_tag_.add(entry);
  by_source_.add(entry);
  if (!entry.eager) envelopes_.emplace(std::pair(entry.source, entry.envelope.call), &entry);
  return entry;
}

void UnexpectedMessages::remove(Entry& entry) {
  constexpr std::size_t max_spare = 32;
  constexpr std::size_t max_spare_payload = 16U << 10;
  // Only the entry that will be used next keeps a large payload's memory.
  if (!spare_.empty() && spare_.front().payload.capacity() > max_spare_payload) spare_.pop_front();
  by_both_.remove(entry);
  by_tag_.remove(entry);
  by_source_.remove(entry);
  if (!entry.eager) envelopes_.erase({entry.source, entry.envelope.call});
  spare_.splice(spare_.begin(), arrived_, entry.position);
  if (spare_.size() > max_spare) spare_.pop_back();
}

UnexpectedMessages::Entry* UnexpectedMessages::search(const Call& call) {
  const auto is_unclaimed = [](const Entry& entry) { return entry.claim == 0; };
  const std::uint64_t key = match_key(call.peer, call.tag());
  if (call.tag() != any_tag)
    return call.peer != any_source ? by_both_.find(key, is_unclaimed) : by_tag_.find(key, is_unclaimed);
  if (call.peer != any_source) return by_source_.find(key, is_unclaimed);
  const auto found = std::ranges::find_if(arrived_, is_unclaimed);
  return found != arrived_.end() ? &*found : nullptr;
}

UnexpectedMessages::Entry* UnexpectedMessages::find_envelope(int source, std::uint64_t number) {
  const auto found = envelopes_.find({source, number});
  return found != envelopes_.end() ? found->second : nullptr;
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
