#include "actors/rank/collectives/buffer_pool.hpp"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

namespace troupe {
namespace {

constexpr std::size_t pool_alignment = 64;

}  // namespace

BufferPool::Buffer BufferPool::take(std::size_t bytes) {
  if (bytes == 0) return {};
  const std::size_t size = std::bit_ceil(std::max(bytes, pool_alignment));
  const GiveBack give_back{this, static_cast<std::size_t>(std::countr_zero(size))};
  Spare*& spare = spares_.at(give_back.size_class);
  if (spare == nullptr)
    return {static_cast<std::byte*>(::operator new(size, std::align_val_t{pool_alignment})), give_back};
  spare_bytes_ -= size;
  return {reinterpret_cast<std::byte*>(std::exchange(spare, spare->next)), give_back};
}

void BufferPool::GiveBack::operator()(std::byte* data) const noexcept {
  const std::size_t size = std::size_t{1} << size_class;
  if (pool->spare_bytes_ + size > pool->max_spare_bytes_)
    return ::operator delete(data, std::align_val_t{pool_alignment});
  pool->spare_bytes_ += size;
  pool->spares_[size_class] = new (data) Spare{pool->spares_[size_class]};
}

void BufferPool::trim() noexcept {
  if (std::exchange(spare_bytes_, 0) == 0) return;
  for (Spare*& spare : spares_) {
    while (spare != nullptr)
      ::operator delete(std::exchange(spare, spare->next), std::align_val_t{pool_alignment});
  }
}

}  // namespace troupe
