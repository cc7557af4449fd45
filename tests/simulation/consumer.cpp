#include "tests/simulation/consumer.hpp"

#include "tests/simulation/payload.hpp"

namespace troupe::sim {

using gateway::Ack;

Consumer::Consumer(ClientProgram& program, const std::string& queue) : Client(program, queue) {
  request_.kind = gateway::Request::Kind::consume;
  request_.prefetch = simulator_.rng.pick({1, 2, 16, 512});
}

bool Consumer::peek() { return !unseen_.empty() || (connected() && read_ring()); }

bool Consumer::ask() {
  asking_ = !peek();
  if (asking_ && connected() && rings_->own().asking.exchange(rings_->read() + 1) != rings_->read() + 1)
    ring_if_asleep(*rings_);
  return !asking_;
}

Delivery Consumer::take() {
  Delivery delivery = std::move(unseen_.front());
  unseen_.pop_front();
  asking_ = false;
  if (delivery.is_end()) {
    answer(delivery, Ack::took_end);
  } else {
    check_payload(delivery);
  }
  return delivery;
}

void Consumer::answer(const Delivery& delivery, Ack::Kind kind) {
  if (!delivery.is_end()) check_payload(delivery);
  if (!connected() || delivery.connection != connections()) return;
  write({delivery.descriptor.handle, kind});
  if (kind == Ack::retry) note_given_back();
}

void Consumer::close() {
  if (connected()) rings_->own().closed = 1;
  hang_up();
}

void Consumer::write(const Ack& answer) {
  rings_->write(answer);
  rings_->publish_written();
  ring_if_asleep(*rings_);
}

// False also while word of the next message's pool is on its way.
bool Consumer::read_ring() {
  if (!rings_->can_read()) return false;
  Delivery delivery{rings_->front(), nullptr, connections()};
  if (!delivery.is_end()) {
    const auto pool = pools_.find(delivery.descriptor.pool);
    if (pool == pools_.end()) return false;
    delivery.pool = pool->second;
  }
  rings_->pop();
  rings_->publish_read();
  if (delivery.is_end() && !is_new_end(delivery.descriptor)) {
    write({0, Ack::took_end});
    return read_ring();
  }
  end_may_repeat_ = false;
  unseen_.push_back(std::move(delivery));
  return true;
}

// An end is void if a message has come back since the gateway sent it; its ticket counts the answers read by
// then. And a gateway that has restarted may not know that this consumer has had the end.
bool Consumer::is_new_end(const gateway::MessageDescriptor& end) {
  const bool may_repeat = std::exchange(end_may_repeat_, false);
  if (last_given_back_ > end.handle) return false;
  return std::exchange(last_end_, end.transaction) != end.transaction || !may_repeat;
}

void Consumer::note_given_back() {
  last_given_back_ = rings_->written();
  const auto is_void = [&](const Delivery& delivery) {
    return delivery.is_end() && delivery.connection == connections();
  };
  if (std::erase_if(unseen_, is_void) > 0) write({0, Ack::took_end});
}

void Consumer::on_control_message(const gateway::ControlMessage& word,
                                  const std::shared_ptr<const FileDescriptor>& file) {
  if (const auto* pool = std::get_if<gateway::NewPool>(&word))
    pools_[pool->pool] = std::make_shared<gateway::SingleWriterMemory>(open(*file, pool->bytes));
  if (const auto* gone = std::get_if<gateway::PoolGone>(&word)) pools_.erase(gone->pool);
  if (std::holds_alternative<gateway::RecallPrefetched>(word)) give_back_unseen();
}

// A receive that waits comes first.
void Consumer::give_back_unseen() {
  if (asking_ && !peek()) return;
  while (read_ring()) continue;
  const auto first = unseen_.begin() + (asking_ ? 1 : 0);
  for (auto delivery = first; delivery != unseen_.end(); ++delivery) {
    if (!delivery->is_end()) answer(*delivery, Ack::unread);
  }
  const auto kept = std::remove_if(first, unseen_.end(), std::not_fn(&Delivery::is_end));
  if (kept == unseen_.end()) return;
  unseen_.erase(kept, unseen_.end());
  note_given_back();
}

// What the program has not seen comes again. An end may not, since the gateway counts it as delivered.
void Consumer::suspend() {
  while (read_ring()) continue;
  const bool end_is_next = !unseen_.empty() && unseen_.front().is_end();
  if (!end_is_next && std::ranges::any_of(unseen_, &Delivery::is_end)) last_end_ = 0;
  unseen_.resize(end_is_next ? 1 : 0);
  pools_.clear();
}

void Consumer::resume(const gateway::Admission& /*admission*/) {
  end_may_repeat_ = true;
  last_given_back_ = 0;
  rings_.emplace(own_.memory.get(), board_.memory.get());
}

void Consumer::check_payload(const Delivery& delivery) const {
  const gateway::MessageDescriptor& descriptor = delivery.descriptor;
  if (!is_payload_of(descriptor.label, {delivery.pool->pool() + descriptor.start(), descriptor.bytes}))
    simulator_.fail("message {} is damaged in process {}", descriptor.label, program_.process.id);
}

}  // namespace troupe::sim
