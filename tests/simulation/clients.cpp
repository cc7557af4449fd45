#include "tests/simulation/clients.hpp"

#include <unistd.h>

namespace troupe::sim {
namespace {

using gateway::Ack;
using gateway::Fate;
using gateway::MessageDescriptor;

constexpr std::size_t producer_pool_bytes = 64U << 20;

// A message's label is its number. Marks stand this far apart in a payload, which spares touching all of it.
constexpr std::size_t mark_spacing = 61;
std::byte mark(std::uint32_t number, std::size_t at) { return static_cast<std::byte>(stir(number, at) | 1); }

}  // namespace

bool Registry::handled(const Dossier& message) const {
  const auto acknowledgements = static_cast<std::size_t>(std::ranges::count(message.acknowledged, true));
  return message.rejected || acknowledgements >= (broadcasts ? outlets : 1);
}

Client::Client(Station& its_station, Registry& registry, std::size_t pool_bytes)
    : station(its_station),
      process(station.process.world.spawn()),
      world_(process.world),
      registry_(registry),
      own_(gateway::Publication::create(pool_bytes)) {
  caller = {.pid = 1 + process.id, .owner = true};
  request.pool_bytes = pool_bytes;
  memory = Descriptor(checked(dup(own_.file->get()), "share a client's memory"));
  process.settle = [this] { work(); };
}

gateway::Publication Client::open(const Descriptor& file, std::size_t pool_bytes) {
  return gateway::Publication::open(Descriptor(checked(dup(file.get()), "take a gateway's memory")),
                                    pool_bytes);
}

void Client::quit() {
  process.die(false);
  station.process.after(world_.latency(), [this] { ended_ = true; });
}

void Client::babble() {
  reinterpret_cast<gateway::BoardWords*>(own_.memory.get())->written = std::uint64_t{1} << 40;
  quit();
}

void Client::say(const gateway::Word& word, std::shared_ptr<const Descriptor> file) {
  words_.emplace_back(word, std::move(file));
  process.after(world_.latency(), [this] { listen(); });
}

void Client::listen() {
  const auto [word, file] = std::move(words_.front());
  words_.pop_front();
  const auto* const fault = std::get_if<Fault>(&word);
  if (fault == nullptr) {
    if (std::holds_alternative<gateway::Admission>(word)) board_ = open(*file, 0);
    return hear(word, file);
  }
  if (!station.doomed()) world_.fail("process {} was dismissed: {}", process.id, fault->what);
  quit();
}

Producer::Producer(Station& its_station, Registry& registry, int author)
    : Client(its_station, registry, producer_pool_bytes), burst_(world_.dice.pick({1, 4, 1000})) {
  request.kind = gateway::Request::Kind::produce;
  request.text = "in";
  for (std::uint32_t number = 0; number < registry.messages.size(); ++number) {
    const Dossier& message = registry.messages[number];
    if (message.author == author && !message.settled && !message.orphaned) backlog_.push_back(number);
  }
  world_.say("process {} produces {} messages", process.id, backlog_.size());
}

void Producer::hear(const gateway::Word& word, const std::shared_ptr<const Descriptor>& /*file*/) {
  if (!std::holds_alternative<gateway::Admission>(word)) return;
  rings_.emplace(own_.memory.get(), board_.memory.get());
  send_next();
}

void Producer::send_next() {
  for (int left = world_.dice.between(1, burst_); left > 0 && sent_.size() < backlog_.size(); --left) {
    const std::uint32_t number = backlog_[sent_.size()];
    const MessageDescriptor descriptor{.line = static_cast<std::uint32_t>(lines_used_),
                                       .bytes = registry_.messages[number].bytes,
                                       .label = number,
                                       .ticket = static_cast<std::uint32_t>(sent_.size())};
    for (std::size_t at = 0; at < descriptor.bytes; at += mark_spacing)
      own_.pool()[descriptor.start() + at] = mark(number, at);
    lines_used_ += descriptor.bytes / gateway::line_bytes + 1;
    sent_.push_back(rings_->write(descriptor));
  }
  if (sent_.size() == backlog_.size()) {
    rings_->write({.flags = MessageDescriptor::ends_stream});
  } else {
    process.after(world_.latency(), [this] { send_next(); });
  }
  rings_->publish_written();
  ring_if_asleep(*rings_);
}

void Producer::work() {
  if (!rings_) return;
  rings_->arm();
  for (; rings_->can_read(); rings_->pop()) obey(rings_->front());
  rings_->publish_read();
}

void Producer::obey(const gateway::Report& report) {
  const MessageDescriptor& descriptor = sent_.at(report.ticket);
  Dossier& message = registry_.messages[descriptor.label];
  // Its memory is reused, which a consumer that still read it would see.
  if (report.freed && descriptor.bytes > 0) own_.pool()[descriptor.start()] = {};
  if (!report.settled || (report.fate == Fate::dropped && station.doomed())) return;
  world_.say("process {} hears that message {} has fate {}", process.id, descriptor.label,
             static_cast<int>(report.fate));
  const bool true_report = report.fate == Fate::acknowledged
                               ? registry_.handled(message)
                               : report.fate == Fate::dead_lettered && message.rejected;
  if (std::exchange(message.settled, true) || !true_report)
    world_.fail("message {} was settled twice, or with the wrong fate {}", descriptor.label,
                static_cast<int>(report.fate));
  ++settled_;
}

void Producer::crash(bool raving) {
  const std::uint64_t admitted = rings_ ? std::max(rings_->taken(), rings_->other().promised.load()) : 0;
  for (const MessageDescriptor& descriptor : sent_)
    registry_.messages[descriptor.label].orphaned = descriptor.ticket < admitted;
  if (raving && rings_) {
    rings_->write({.line = producer_pool_bytes / gateway::line_bytes, .bytes = 1});
    rings_->publish_written();
    ring_if_asleep(*rings_);
  }
  quit();
}

Consumer::Consumer(Station& its_station, Registry& registry, const std::string& queue, int outlet, bool fussy)
    : Client(its_station, registry, 0), outlet_(outlet), fussy_(fussy) {
  request.kind = gateway::Request::Kind::consume;
  request.text = queue;
  request.prefetch = world_.dice.pick({1, 2, 16, 512});
  world_.say("process {} consumes from {}", process.id, queue);
}

void Consumer::hear(const gateway::Word& word, const std::shared_ptr<const Descriptor>& file) {
  if (std::holds_alternative<gateway::Admission>(word))
    rings_.emplace(own_.memory.get(), board_.memory.get());
  if (const auto* pool = std::get_if<gateway::NewPool>(&word)) pools_[pool->pool] = open(*file, pool->bytes);
  if (const auto* gone = std::get_if<gateway::PoolGone>(&word)) pools_.erase(gone->pool);
}

void Consumer::work() {
  if (!rings_) return;
  rings_->arm();
  for (; rings_->can_read(); rings_->pop()) {
    const MessageDescriptor descriptor = rings_->front();
    // Word of its pool is on the way.
    if ((descriptor.flags & MessageDescriptor::ends_stream) == 0 && !pools_.contains(descriptor.pool)) break;
    receive(descriptor);
  }
  rings_->publish_read();
}

void Consumer::receive(const MessageDescriptor& descriptor) {
  if ((descriptor.flags & MessageDescriptor::ends_stream) != 0) {
    world_.say("process {} gets an end", process.id);
    const auto is_due = [&](const Dossier& message) { return message.deliveries[outlet_] == 0; };
    const bool gets_all = registry_.outlets == 1 || registry_.broadcasts;
    if (registry_.one_stream && (ends_ > 0 || (gets_all && std::ranges::any_of(registry_.messages, is_due))))
      world_.fail("process {} got an end too many, or before the last message", process.id);
    ++ends_;
    return;
  }
  world_.say("process {} gets message {}", process.id, descriptor.label);
  world_.witness(descriptor.label);
  check_payload(descriptor);
  Dossier& message = registry_.messages.at(descriptor.label);
  const int before = message.deliveries[outlet_]++;
  if (!registry_.may_repeat && before + (registry_.broadcasts ? 0 : message.deliveries[1 - outlet_]) > 0)
    world_.fail("message {} came twice", descriptor.label);
  if (registry_.one_stream && ends_ > 0 && before == 0)
    world_.fail("message {} came after the end", descriptor.label);
  if (before == 0 && (descriptor.flags & MessageDescriptor::late) == 0) {
    const std::uint32_t latest = std::exchange(registry_.latest[{outlet_, message.author}], descriptor.label);
    if (latest > descriptor.label && !registry_.may_reorder)
      world_.fail("message {} came after {}", descriptor.label, latest);
  }
  held_.push_back(descriptor);
  process.after(world_.latency(), [this] { answer(); });
}

void Consumer::check_payload(const MessageDescriptor& descriptor) const {
  const std::byte* const payload = pools_.at(descriptor.pool).pool() + descriptor.start();
  bool whole = descriptor.bytes == registry_.messages.at(descriptor.label).bytes;
  for (std::size_t at = 0; whole && at < descriptor.bytes; at += mark_spacing)
    whole = payload[at] == mark(descriptor.label, at);
  if (!whole) world_.fail("message {} is damaged in process {}", descriptor.label, process.id);
}

void Consumer::answer() {
  const auto chosen = held_.begin() + (world_.dice.chance(0.2) ? world_.dice.below(held_.size()) : 0);
  const MessageDescriptor descriptor = *chosen;
  held_.erase(chosen);
  check_payload(descriptor);
  const Ack::Kind kind =
      fussy_ && world_.dice.chance(0.2) ? world_.dice.pick({Ack::reject, Ack::retry}) : Ack::ack;
  Dossier& message = registry_.messages[descriptor.label];
  if (kind == Ack::ack) message.acknowledged[outlet_] = true;
  if (kind == Ack::reject) message.rejected = true;
  rings_->write({descriptor.ticket, kind});
  rings_->publish_written();
  ring_if_asleep(*rings_);
}

}  // namespace troupe::sim
