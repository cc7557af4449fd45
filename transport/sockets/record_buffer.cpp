#include "transport/sockets/record_buffer.hpp"

#include <atomic>

namespace troupe {
namespace {

// Most blocks are given back within the call that took them. Keeping a few means that all streams reuse the
// same memory, which is still in the cache. Atomics need no lock that a fork could inherit, and no destructor
// that could run at exit before a stream's last use.
std::array<std::atomic<RecordBuffer::Block*>, 4> spare_record_blocks{};

}  // namespace

std::span<const std::byte> RecordBuffer::data() const {
  if (empty()) return {};
  return std::span(*block_).subspan(begin_, end_ - begin_);
}

void RecordBuffer::consume(std::size_t bytes) {
  begin_ += bytes;
  release_if_empty();
}

std::span<std::byte> RecordBuffer::prepare() {
  for (auto& spare : spare_record_blocks) {
    if (block_) break;
    block_.reset(spare.exchange(nullptr));
  }
  if (!block_) block_ = std::make_unique_for_overwrite<Block>();
  return std::span(*block_).subspan(end_);
}

void RecordBuffer::commit(std::size_t bytes) {
  end_ += bytes;
  release_if_empty();
}

void RecordBuffer::release_if_empty() {
  if (!empty()) return;
  begin_ = end_ = 0;
  for (auto& spare : spare_record_blocks) {
    if (!block_) return;
    block_.reset(spare.exchange(block_.release()));
  }
  block_.reset();
}

}  // namespace troupe
