#include "actors/gateway/sender.hpp"

#include <fmt/core.h>

#include <cstring>

namespace troupe::gateway {
namespace {

constexpr Seconds longest_delay{1};

}  // namespace

template <class Message>
void Sender::tell_destination(const Message& message) {
  if (const auto actor = destination.lock()) context_.loop.tell(*actor, message);
}

void Sender::keep_linked(Peers& peers, const HostPort& address, Clock::time_point now) {
  if (std::exchange(peer_, describe(address)) != peer_) {
    lose_link("its address has changed");
    dialling_ = false;
    next_try_ = now;
  }
  if (peer_link_ || now < next_try_) return;
  if (dialling_) trouble_ = "it does not answer";
  dialling_ = true;
  next_try_ = deadline_after(context_.settings.peer_timeout);
  const auto wanted = [weak = weak_from_this(), dial = ++dials_] {
    const auto self = weak.lock();
    return self && self->dialling_ && self->dials_ == dial;
  };
  const auto linked = [this](const std::shared_ptr<Link>& link) {
    dialling_ = false;
    peer_link_ = PeerLink::make(context_, *this, key_, link);
  };
  const auto failed = [this](const Error& cause) {
    if (cause.code() == ErrorCode::closed) {
      give_up_dial(fmt::format("it is not rank {}, or has no channel that receives tag {} from rank {}",
                               key_.peer_rank, key_.peer_tag, key_.local_rank));
    } else {
      give_up_dial(std::string(cause.what()) + (cause.code() == ErrorCode::access_denied
                                                    ? ". Give both gateways the same secret_file"
                                                    : ""));
    }
    // A peer that is merely not up yet is no cause for a warning.
    if (cause.code() != ErrorCode::peer_lost && cause.code() != ErrorCode::peer_silent &&
        !std::exchange(complained_, true))
      log(LogLevel::warn, blame().text);
  };
  peers.dial(address, {key_.peer_rank, {key_, link_geometry, key_.local_rank}, wanted, linked, failed});
}

void Sender::give_up_dial(const std::string& why) {
  dialling_ = false;
  trouble_ = why;
  next_try_ = deadline_after(delay_);
  delay_ = std::min(delay_ + Seconds(0.02), longest_delay);
}

void Sender::lose_link(const std::string& why) {
  if (!peer_link_) return;
  const bool worked = resumed_;
  close();
  give_up_dial(why);
  if (worked) log(LogLevel::warn, blame().text);
  tell_destination(Fail{});
}

void Sender::close() {
  if (peer_link_) std::exchange(peer_link_, nullptr)->close();
  dialling_ = greeted_ = resumed_ = false;
}

void Sender::on_link_event() {
  Port& port = peer_link_->port();
  if (!std::exchange(greeted_, true)) peer_link_->put({incarnation_, receiver_, settlements_});
  if (!resumed_ && port.front() != nullptr) resume(peer_link_->take_resume());
  for (; port.front() != nullptr; port.release()) settle(*port.front());
  publish();
  if (const auto actor = destination.lock(); actor && has_room(0)) actor->note_room();
}

void Sender::resume(const Resume& answer) {
  if (std::exchange(receiver_, answer.receiver) != answer.receiver) settlements_ = 0;
  confirm(answer.position);
  writing_ = confirmed_;
  written_ = 0;
  resumed_ = true;
  complained_ = false;
  delay_ = {};
  tell_destination(Recover{});
}

// Messages that an earlier receiver settled leave gaps, which take no room. An end is never settled: it is
// kept while a message before it is, since a successor would need both.
void Sender::confirm(std::uint64_t position) {
  while (!unsettled_.empty() && unsettled_.begin()->second.is_end() && unsettled_.begin()->first < position)
    unsettled_.erase(unsettled_.begin());
  const auto lacking = unsettled_.lower_bound(position);
  confirmed_ = lacking == unsettled_.end() ? next_number_ : lacking->first;
}

void Sender::settle(const Frame& frame) {
  for (std::size_t at = 0; at + sizeof(Settlement) <= frame.header->bytes; at += sizeof(Settlement)) {
    Settlement settlement{};
    std::memcpy(&settlement, frame.payload + at, sizeof settlement);
    const auto found = !unsettled_.empty() && unsettled_.begin()->first == settlement.number
                           ? unsettled_.begin()
                           : unsettled_.find(settlement.number);
    if (found == unsettled_.end() || found->second.is_end() || settlement.number >= writing_ ||
        settlement.fate > static_cast<unsigned>(Fate::dropped))
      peer_link_->port().refuse("word of a message that it never got");
    found->second.finish(static_cast<Fate>(settlement.fate));
    join_ends(unsettled_.erase(found));
    ++settlements_;
  }
  confirm(frame.header->signature.count);
}

// Of two ends with no message left between them, a successor needs only one.
void Sender::join_ends(std::map<std::uint64_t, Entry>::iterator second) {
  if (second == unsettled_.begin() || second == unsettled_.end() || !second->second.is_end()) return;
  if (const auto first = std::prev(second); first->second.is_end() && first->first < writing_)
    unsettled_.erase(first);
}

void Sender::take(Entry entry) {
  if (entry.is_end() && !unsettled_.empty() && unsettled_.rbegin()->first + 1 == next_number_ &&
      unsettled_.rbegin()->first >= writing_ && unsettled_.rbegin()->second.is_end())
    return;
  counts.received += entry.is_end() ? 0 : 1;
  join_ends(unsettled_.emplace_hint(unsettled_.end(), next_number_++, std::move(entry)));
}

void Sender::publish() {
  while (resumed_ && writing_ < next_number_ && peer_link_->port().can_put()) {
    const std::size_t bytes = fill(peer_link_->port().slot(0));
    peer_link_->port().put(FrameKind::chunk, {.count = settlements_}, bytes);
  }
}

std::size_t Sender::fill(std::byte* slot) {
  std::size_t used = 0;
  for (auto next = unsettled_.lower_bound(writing_); next != unsettled_.end(); ++next, written_ = 0) {
    const auto& [number, entry] = *next;
    Record record{writing_ = number, entry.is_end() ? MessageDescriptor() : entry.descriptor()};
    record.descriptor.flags = entry.is_end() ? MessageDescriptor::ends_stream : entry.flags & MessageDescriptor::late;
    if (written_ == 0) {
      if (used + sizeof record > link_geometry.slot_bytes) return used;
      std::memcpy(slot + used, &record, sizeof record);
      used += written_ = sizeof record;
    }
    const std::size_t done = written_ - sizeof record;
    const std::size_t bytes = std::min(record.descriptor.extent() - done, link_geometry.slot_bytes - used);
    if (bytes > 0) std::memcpy(slot + used, entry.pool().memory.pool() + record.descriptor.start() + done, bytes);
    used += bytes;
    written_ += bytes;
    if (done + bytes < record.descriptor.extent()) return used;
    counts.sent += entry.is_end() ? 0 : 1;
  }
  writing_ = next_number_;
  return used;
}

std::size_t Sender::count_from(std::uint64_t number) const {
  return std::count_if(unsettled_.lower_bound(number), unsettled_.end(),
                       [](const auto& kept) { return !kept.second.is_end(); });
}

Blame Sender::blame() const {
  if (!resumed_) return {nullptr, fmt::format("{} has no link to {}: {}", title_, peer_, trouble_)};
  if (!peer_link_->blocked_by().empty()) return {nullptr, peer_link_->blocked_by()};
  return {nullptr, has_room_now()
                       ? ""
                       : fmt::format("{} waits for {} to take {} messages", title_, peer_, on_the_way())};
}

}  // namespace troupe::gateway
