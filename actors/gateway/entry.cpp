#include "actors/gateway/entry.hpp"

#include <troupe/message.hpp>

namespace troupe::gateway {

Pool::~Pool() {
  for (const auto& reader : readers_) {
    if (const auto alive = reader.lock()) alive->forget_pool(id);
  }
}

Entry Pool::admit(const Slip& slip) {
  if (!self_) self_ = shared_from_this();
  if (spare_.empty()) spare_.push_back(&items_.emplace_back());
  Entry entry;
  entry.item_ = spare_.back();
  entry.owed_ = true;
  spare_.pop_back();
  Item& item = *entry.item_;
  item.pool = this;
  item.slip = slip;
  item.references = item.owed = 1;
  item.fate = Fate::acknowledged;
  return entry;
}

void Pool::add_reader(std::weak_ptr<PoolReader> reader) {
  std::erase_if(readers_, [](const auto& known) { return known.expired(); });
  readers_.push_back(std::move(reader));
}

void Pool::update(Item& item, bool settled) {
  const bool freed = item.references == 0;
  if (owned) {
    Report& report = reports.emplace_back();
    report.ticket = item.slip.ticket;
    report.fate = item.fate;
    report.settled = settled;
    report.freed = freed;
  }
  if (!freed) return;
  spare_.push_back(&item);
  if (messages() == 0) self_.reset();  // the last touch
}

void check_limits(const Slip& slip) {
  if (slip.bytes > most_message_bytes || slip.header_bytes > most_header_bytes)
    throw Error(ErrorCode::protocol, "it sent a message past the limits");
}

}  // namespace troupe::gateway
