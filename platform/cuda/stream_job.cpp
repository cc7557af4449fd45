#include "platform/cuda/stream_job.hpp"

#include <algorithm>
#include <bit>
#include <thread>
#include <troupe/error.hpp>

#include "platform/kernels/strided_layout.hpp"

namespace troupe::cuda {
namespace {

// Returns a number whose lowest set bit is the operand's alignment.
std::uint64_t address_bits(const Operand& operand) {
  std::uint64_t bits = operand.address | operand.offset;
  if (operand.layout == nullptr) return bits;
  for (std::uint64_t axis = 0; axis < operand.layout->axes; ++axis) bits |= operand.layout->strides[axis];
  return bits | operand.layout->run_bytes | vector_bytes / 2;
}

}  // namespace

std::shared_ptr<StreamJob> StreamJob::make(Device& device, const Shape& shape, std::span<Step> steps) {
  std::shared_ptr<StreamJob> job(new StreamJob(device, shape, steps));
  device.track(job);
  return job;
}

StreamJob::StreamJob(Device& device, const Shape& shape, std::span<Step> steps)
    : device_(device),
      control_(new(allocate(sizeof(Control))) Control{}),
      steps_(steps.empty() ? control_->steps : steps),
      launches_(static_cast<std::uint32_t>(shape.launches)),
      blocks_(shape.blocks),
      posting_calls_(shape.calls),
      unfinished_calls_(shape.calls) {}

std::byte* StreamJob::allocate(std::size_t bytes) {
  return memory_.emplace_back(device_.allocate_pinned(bytes)).get();
}

Operand StreamJob::operand(const void* data, const StridedLayout* layout) {
  if (layout == nullptr) return {address_of(data), 0, nullptr};
  auto* const pinned =
      new (allocate(sizeof(Layout))) Layout{layout->run_bytes(), layout->axes().size(), {}, {}};
  std::ranges::transform(layout->axes(), pinned->counts, &Axis::count);
  std::ranges::transform(layout->axes(), pinned->strides, &Axis::stride);
  return {address_of(data), 0, pinned};
}

void StreamJob::enqueue(CudaStream stream, const std::function<void(std::uint32_t)>& before) {
  const CurrentContext current(device_.context());
  const auto report = [&](std::uint32_t progress) {
    check(driver().write_value(stream, address_of(&control_->progress), progress, 0),
          "add work to the stream");
  };
  report(1);
  is_enqueued_ = true;
  for (std::uint32_t number = 1; number <= launches_ + 1; ++number) {
    if (before) before(number <= launches_ ? number : final_wait);
    check(driver().wait_value(stream, address_of(&control_->doorbell), number, 0), "make the stream wait");
    if (number <= launches_) device_.launch(stream, blocks_, &control_->batches[number % depth], number);
    report(number + 1);
  }
}

void StreamJob::add(StepHeader header, std::span<const Operand> sources, std::span<const Operand> sinks) {
  if (header.bytes == 0 || sources.empty() || sinks.empty()) return;
  const std::size_t capacity = steps_.size() / depth;
  if (posted_ == launches_ || added_ == capacity || !can_post())
    throw Error(ErrorCode::internal, "a call has more work for the GPU than it has room for");
  header.sources = static_cast<std::uint8_t>(sources.size());
  header.sinks = static_cast<std::uint8_t>(sinks.size());
  std::uint64_t bits = vector_bytes;
  for (const Operand& source : sources) bits |= address_bits(source);
  for (const Operand& sink : sinks) bits |= address_bits(sink);
  header.alignment = static_cast<std::uint8_t>(1U << std::countr_zero(bits));

  Step& step = steps_[(posted_ + 1) % depth * capacity + added_++];
  static_cast<StepHeader&>(step) = header;
  std::ranges::copy(sinks, std::ranges::copy(sources, step.operands).out);
}

void StreamJob::add_copy(const Operand& from, const Operand& to, std::size_t bytes) {
  StepHeader header{};
  header.bytes = bytes;
  header.action = Action::copy;
  add(header, {&from, 1}, {&to, 1});
}

std::uint32_t StreamJob::post() {
  if (posted_ == launches_) return posted_;
  const std::size_t slot = ++posted_ % depth;
  control_->batches[slot] = {posted_, std::exchange(added_, 0), &steps_[slot * (steps_.size() / depth)]};
  control_->doorbell.store(posted_);
  return posted_;
}

void StreamJob::leave() {
  if (--posting_calls_ == 0) control_->doorbell.store(launches_ + 1);
}

void StreamJob::cancel(std::uint32_t batch) const {
  if (batch > 0 && !has_run(batch)) std::atomic_ref(control_->batches[batch % depth].number).store(0);
}

void StreamJob::wait_for(std::uint32_t batch, Clock::time_point cancelled) const {
  // The launch itself may never come, if other kernels fill the GPU or one has crashed. But a thread block
  // that has started never waits, and so ends well within this time.
  constexpr std::chrono::seconds max_run_time{2};
  while (batch > 0 && !has_run(batch) && Clock::now() - cancelled < max_run_time)
    std::this_thread::sleep_for(std::chrono::microseconds(50));
}

}  // namespace troupe::cuda
