#include "actors/rank/collectives/zero_copy.hpp"

#include <fmt/core.h>

#include <cstring>

namespace troupe {
namespace {

bool stores_output(std::span<const Operand> sinks) {
  return std::ranges::count(sinks, Place::output, &Operand::place) > 0;
}

template <class T>
T payload_of(const Port& port, const Frame& frame) {
  if (frame.header->bytes < sizeof(T)) port.throw_protocol_error("a frame that is cut short");
  T payload;
  std::memcpy(&payload, frame.payload, sizeof payload);
  return payload;
}

}  // namespace

bool ZeroCopy::begin(const Call& call, const Program& program) {
  const bool large = has_large_chunks(program);
  call_ = large ? &call : nullptr;
  program_ = &program;
  signature_ = call.signature;
  for (const auto& port : ports_.created(Lane::collective)) take_offers(*port);
  if (large) find_windows();
  return large;
}

void ZeroCopy::find_windows() {
  const Call& call = *call_;
  const Program& program = *program_;
  input_ = windows_.containing(call.input);
  output_ = windows_.containing(call.output);
  if (!input_ && !output_) return;
  if (!program.may_lend_input(call)) {
    input_ = nullptr;
    return;
  }
  // The ranks of a scan have different results, so what one sends is seldom another's output.
  if (is_scan(pattern_of(signature_.kind))) return;
  if (!output_ || sizeof(OutputOffer) + sizeof(std::uint64_t) * ports_.size() > CommunicatorInfo::slot_bytes)
    return;
  for (const Step& step : program.plan->steps) {
    const std::span<const Operand> sources = program.plan->sources(step);
    if (sources.size() == 1 && sources[0].place == Place::peer && stores_output(program.plan->sinks(step)))
      to_offer_.push_back(sources[0].index);
  }
  std::ranges::sort(to_offer_);
  to_offer_.erase(std::ranges::unique(to_offer_).begin(), to_offer_.end());
}

Port* ZeroCopy::make_offers() {
  for (; !to_offer_.empty(); to_offer_.pop_back()) {
    Port& port = ports_.at(Lane::collective, to_offer_.back());
    const WindowRegistry::Access access = windows_.access(port, output_);
    if (access == WindowRegistry::Access::staged) continue;
    if (access == WindowRegistry::Access::pending || !port.can_put()) return &port;
    offer_to(port);
  }
  return nullptr;
}

void ZeroCopy::offer_to(Port& port) {
  const CallBuffer& buffer = call_->output;
  const OutputOffer place{{output_->id(), static_cast<std::uint64_t>(buffer.data - output_->data())},
                          buffer.bytes,
                          buffer.single ? 1U : 0U};
  const std::size_t offsets = buffer.offsets != nullptr ? ports_.size() : 0;
  const std::size_t bytes = sizeof place + offsets * sizeof *buffer.offsets;
  std::memcpy(port.slot(bytes), &place, sizeof place);
  if (offsets > 0) std::memcpy(port.slot(bytes) + sizeof place, buffer.offsets, bytes - sizeof place);
  port.put(FrameKind::offer, signature_, bytes);
}

// An offer that comes late, or belongs to a different call, is simply dropped. If the calls really differ,
// the data frames will show it.
void ZeroCopy::read_offers(Port& port) {
  for (const Frame* frame = port.front(); frame != nullptr && frame->header->kind == FrameKind::offer;
       frame = port.front()) {
    if (call_ != nullptr && frame->header->signature == signature_) keep_offer(port, *frame);
    if (frame->header->signature.call > signature_.call) return;
    port.release();
  }
}

void ZeroCopy::keep_offer(Port& port, const Frame& frame) {
  Offer& offer = offers_[port.peer()];
  offer.call = signature_.call;
  offer.place = payload_of<OutputOffer>(port, frame);
  const std::size_t rest = frame.header->bytes - sizeof(OutputOffer);
  if (rest != 0 && rest != ports_.size() * sizeof(std::uint64_t))
    port.throw_protocol_error("a malformed offer");
  offer.offsets.resize(rest / sizeof(std::uint64_t));
  if (rest != 0) std::memcpy(offer.offsets.data(), frame.payload + sizeof(OutputOffer), rest);
}

// Returns the local window and address at which the chunk lies after the step has run, or nulls if the chunk
// is in no window.
std::pair<const WindowRegistry::WindowRef*, std::byte*> ZeroCopy::source_in_window(
    const Step& step, const Operand& sink, const ChunkRange& range) const {
  if (sink.partial) return {};
  const std::span<const Operand> sources = program_->plan->sources(step);
  const Place from = sources.size() == 1 ? sources[0].place : Place::scratch;
  if (input_ && from == Place::input) return {&input_, program_->address(call_->input, range)};
  if (output_ && (from == Place::output || stores_output(program_->plan->sinks(step))))
    return {&output_, program_->address(call_->output, range)};
  return {};
}

// Returns the peer's window and the chunk's offset in it. The window is null unless the chunk is a final
// result that belongs in an output which the peer has offered.
std::pair<const WindowExposed*, std::uint64_t> ZeroCopy::destination(Port& port, const Step& step,
                                                                     const Operand& sink,
                                                                     const ChunkRange& range) const {
  const auto found = offers_.find(port.peer());
  if (found == offers_.end() || found->second.call != signature_.call || sink.partial) return {};
  const Pattern pattern = pattern_of(signature_.kind);
  const std::span<const Operand> sources = program_->plan->sources(step);
  const bool contribution = reduces(pattern) && sources.size() == 1 && sources[0].place == Place::input;
  if (contribution || !receives(pattern, port.peer(), signature_.root(), range.block)) return {};

  const auto& [call, place, offsets] = found->second;
  const std::size_t block = pattern == Pattern::all_to_all ? ports_.rank() : range.block;
  std::uint64_t first = range.first;
  if (place.single == 0) first += offsets.empty() ? block * program_->chunking.block : offsets.at(block);
  const WindowExposed* const window = windows_.peer_window(port, place.start.window);
  const std::size_t element = program_->element_bytes;
  const bool fits = window != nullptr && is_in_bounds(place.start.offset, place.bytes, window->bytes) &&
                    is_in_bounds(first, range.count, place.bytes / element);
  return {fits ? window : nullptr, place.start.offset + first * element};
}

std::optional<ZeroCopy::Route> ZeroCopy::route(Port& port, const Step& step, const Operand& sink,
                                               const ChunkRange& range) {
  using enum Route::Method;
  LocalAddress local_source;
  if (const auto [window, address] = source_in_window(step, sink, range); window != nullptr) {
    const WindowRegistry::Access access = windows_.access(port, *window);
    if (access == WindowRegistry::Access::pending) return std::nullopt;
    if (access == WindowRegistry::Access::direct) local_source = {(*window)->id(), address};
  }
  const bool in_window = local_source.data != nullptr;
  const auto [theirs, offset] = destination(port, step, sink, range);
  if (port.window_path() == WindowPath::rdma) {
    if (theirs == nullptr) return Route{in_window ? gathered : staged, nullptr, local_source};
    std::byte* const slot = in_window ? nullptr : port.slot(0);
    return Route{written, slot, in_window ? local_source : LocalAddress{0, slot}, {theirs->region, offset}};
  }
  // If the step only copies a chunk that is in a window already, lend it, so that the receivers share the
  // work of copying. If the step touches the data anyway, store it in the peer's output in the same pass.
  if (theirs != nullptr &&
      (!in_window || step.source_count > 1 || stores_output(program_->plan->sinks(step))))
    return Route{stored, theirs->mapped->data() + offset};
  return Route{in_window ? lent : staged, nullptr, local_source};
}

void ZeroCopy::send(Port& port, const Route& route, const Signature& signature, std::size_t bytes,
                    std::uint8_t turn) {
  switch (route.method) {
    case Route::Method::staged: return port.put(FrameKind::chunk, signature, bytes, turn);
    case Route::Method::stored: return port.put(FrameKind::landed, signature);
    case Route::Method::gathered: return port.put_from(route.local, signature, bytes);
    case Route::Method::written:
      port.tell(RemoteCopy{RemoteCopy::Direction::write, route.local, route.remote, bytes});
      return route.local.window != 0 ? port.put_window_frame(FrameKind::landed, signature)
                                     : port.put(FrameKind::landed, signature);
    case Route::Method::lent: {
      const WindowMemory& window = input_ && input_->id() == route.local.window ? *input_ : *output_;
      const WindowLocation excerpt{window.id(), static_cast<std::uint64_t>(route.local.data - window.data())};
      std::memcpy(port.slot(sizeof excerpt), &excerpt, sizeof excerpt);
      return port.put_window_frame(FrameKind::lent, signature, sizeof excerpt);
    }
  }
}

const std::byte* ZeroCopy::locate(Port& port, const Frame& frame, const Operand& source,
                                  const ChunkRange& range) {
  if (source.partial) port.throw_protocol_error("an unfinished reduction by way of a window");
  if (frame.header->kind == FrameKind::landed) {
    const Pattern pattern = pattern_of(signature_.kind);
    if (!output_ || is_scan(pattern) || !receives(pattern, ports_.rank(), signature_.root(), range.block))
      port.throw_protocol_error("data to an output that was not on offer");
    return program_->address(call_->output, range);
  }
  const auto [id, offset] = payload_of<WindowLocation>(port, frame);
  const WindowExposed* const window = windows_.peer_window(port, id);
  if (window == nullptr || !window->mapped) port.throw_protocol_error("data in a window that it had freed");
  if (offset % size_of(signature_.type) != 0 ||
      !is_in_bounds(offset, range.count * program_->element_bytes, window->bytes))
    port.throw_protocol_error("data from outside its window");
  borrowed_.push_back({&port, window->mapped.get()});
  return window->mapped->data() + offset;
}

Port* ZeroCopy::revoked_window_port() const {
  const auto revoked = std::ranges::find_if(
      borrowed_, [](const BorrowedWindow& borrowed) { return !borrowed.window->in_service(); });
  return revoked == borrowed_.end() ? nullptr : revoked->port;
}

Port* ZeroCopy::finish() {
  if (input_ || output_) {
    for (const auto& port : ports_.created(Lane::collective)) {
      if (port->has_window_frames()) return port.get();
    }
  }
  release_windows();
  return nullptr;
}

void ZeroCopy::release_windows() {
  input_ = output_ = nullptr;
  call_ = nullptr;
}

}  // namespace troupe
