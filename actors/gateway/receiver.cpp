#include "actors/gateway/receiver.hpp"

#include <fmt/core.h>

#include <cstring>

namespace troupe::gateway {
namespace {

Settlement settlement(std::uint64_t number, Fate fate) {
  return {number & ~std::uint64_t{0} >> 2, static_cast<std::uint64_t>(fate) & 3};
}

}  // namespace

Receiver::Receiver(Context& context, std::string title)
    : context_(context),
      title_(std::move(title)),
      pool_(std::make_shared<Pool>(++context.last_pool, Publication::create(pool_bytes))) {}

void Receiver::adopt(const ChannelKey& key, const std::shared_ptr<Link>& link) {
  drop_link();
  peer_link_ = PeerLink::make(context_, *this, key, link);
}

void Receiver::close() {
  attend();
  drop_link();
  pool_->owned = false;
}

// A message counts as received only once it has left this inlet, so one that has not is sent again.
void Receiver::drop_link() {
  if (peer_link_) std::exchange(peer_link_, nullptr)->close();
  if (entry_ && !entry_->is_end()) tickets_[entry_->descriptor().ticket].incarnation = 0;
  entry_.reset();
  record_.reset();
  resumed_ = false;
  offset_ = 0;
}

void Receiver::lose_link(const std::string& why) {
  log(LogLevel::info, fmt::format("{} has lost its link: {}", title_, why));
  drop_link();
  if (const auto actor = source.lock()) context_.loop.tell(*actor, Fail{});
}

void Receiver::on_link_event() {
  if (!resumed_ && peer_link_->port().front() != nullptr) resume(peer_link_->take_resume());
  wake(source);
}

void Receiver::resume(const Resume& greeting) {
  if (std::exchange(sender_, greeting.sender) != greeting.sender || incarnation_ == 0) {
    incarnation_ = new_incarnation();
    next_number_ = forgotten_ = 0;
    settlements_.clear();
  }
  if (greeting.receiver == incarnation_) forget_settlements(greeting.position);
  told_ = forgotten_;
  peer_link_->put({sender_, incarnation_, told_number_ = next_number_});
  resumed_ = true;
  if (const auto actor = source.lock()) context_.loop.tell(*actor, Recover{});
}

void Receiver::forget_settlements(std::uint64_t read) {
  if (read - forgotten_ > settlements_.size()) peer_link_->port().refuse("an impossible count of settlements");
  settlements_.erase(settlements_.begin(),
                     settlements_.begin() + static_cast<std::ptrdiff_t>(read - forgotten_));
  forgotten_ = read;
  told_ = std::max(told_, read);
}

Entry* Receiver::peek() {
  while (resumed_ && !context_.draining) {
    if (record_ && !entry_ && !find_room()) return nullptr;
    if (entry_ && filled_ == record_->descriptor.extent()) return &*entry_;
    const Frame* const frame = peer_link_->port().front();
    if (frame == nullptr) return nullptr;
    if (offset_ == 0) forget_settlements(frame->header->signature.count);
    if (!read_from(*frame)) continue;
    peer_link_->port().release();
    offset_ = 0;
  }
  return nullptr;
}

// True at the frame's end.
bool Receiver::read_from(const Frame& frame) {
  const std::size_t left = frame.header->bytes - offset_;
  if (record_) {
    const std::size_t bytes = std::min(left, record_->descriptor.extent() - filled_);
    std::memcpy(pool_->memory.pool() + entry_->descriptor().start() + filled_, frame.payload + offset_, bytes);
    filled_ += bytes;
    offset_ += bytes;
  } else if (left > 0) {
    Record record;
    if (left < sizeof record) peer_link_->port().refuse("a record that is cut short");
    std::memcpy(&record, frame.payload + offset_, sizeof record);
    check_limits(record.descriptor);
    const bool ends = (record.descriptor.flags & MessageDescriptor::ends_stream) != 0;
    if (record.number < next_number_ || (ends && record.descriptor.extent() > 0))
      peer_link_->port().refuse("a record out of turn");
    record_ = record;
    filled_ = 0;
    offset_ += sizeof record;
  }
  return offset_ == frame.header->bytes;
}

bool Receiver::find_room() {
  MessageDescriptor descriptor = record_->descriptor;
  if ((descriptor.flags & MessageDescriptor::ends_stream) != 0) {
    entry_.emplace();
    return true;
  }
  const Block block = blocks_.take(descriptor.extent());
  if (!block) return false;
  descriptor.line = block.first;
  descriptor.ticket = tickets_.issue();
  tickets_[descriptor.ticket] = {block, record_->number, incarnation_};
  entry_.emplace(pool_->admit(descriptor)).flags = descriptor.flags & MessageDescriptor::late;
  return true;
}

Entry Receiver::pop() {
  next_number_ = std::exchange(record_, std::nullopt)->number + 1;
  return *std::exchange(entry_, std::nullopt);
}

bool Receiver::attend() {
  const bool reported = !pool_->reports.empty();
  for (const Report& report : pool_->reports) {
    const Ticket& ticket = tickets_[report.ticket];
    if (report.settled && ticket.incarnation == incarnation_)
      settlements_.push_back(settlement(ticket.number, report.fate));
    if (!report.freed) continue;
    blocks_.give(ticket.block);
    tickets_.take_back(report.ticket);
  }
  pool_->reports.clear();
  if (reported && record_ && !entry_) wake(source);
  return answer() || reported;
}

bool Receiver::answer() {
  const std::size_t untold = forgotten_ + settlements_.size() - told_;
  if (!resumed_ || (untold == 0 && told_number_ == next_number_) || !peer_link_->port().can_put()) return false;
  Port& port = peer_link_->port();
  const std::size_t count = std::min(untold, link_geometry.slot_bytes / sizeof(Settlement));
  std::copy_n(settlements_.begin() + static_cast<std::ptrdiff_t>(told_ - forgotten_), count,
              reinterpret_cast<Settlement*>(port.slot(0)));
  told_ += count;
  port.put(FrameKind::chunk, {.count = told_number_ = next_number_}, count * sizeof(Settlement));
  return true;
}

std::string Receiver::awaits() const {
  if (context_.draining) return title_ + " takes no more, since its gateway is stopping";
  return record_ && !entry_ ? fmt::format("{} has filled its pool with {} messages that are still held",
                                          title_, pool_->messages())
                            : "";
}

}  // namespace troupe::gateway
