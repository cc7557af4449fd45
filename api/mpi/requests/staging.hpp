// The memory that an operation needs besides the program's buffers, and the work that is left when its data
// has come.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "requests/region.hpp"

namespace troupe::mpi {

class Staging {
 public:
  // Most calls need no staging, and their code is flattened, so all of this stays out of line.
  [[gnu::noinline]] ~Staging();

  /// Returns memory that is not initialized, and is aligned for any element.
  std::span<std::byte> allocate(std::size_t bytes);
  /// Returns a packed copy of the region.
  [[gnu::noinline]] std::span<std::byte> pack(const Region& region);
  /// Has `finish` unpack these bytes into the region.
  void unpack_later(std::span<const std::byte> packed, const Region& region);
  /// Has `finish` run this before it unpacks anything.
  void run_later(std::function<void()> work) { work_ = std::move(work); }
  void keep(std::shared_ptr<const void> object) { kept_.push_back(std::move(object)); }

  [[nodiscard]] bool has_output() const { return !outputs_.empty(); }
  /// A message may be shorter than its receive's buffer, so this unpacks no more than `limit` bytes.
  [[gnu::noinline]] void finish(std::size_t limit);

 private:
  struct Output {
    std::span<const std::byte> packed;
    void* address;
    std::shared_ptr<const Datatype> type;
  };

  std::vector<std::shared_ptr<const void>> kept_;
  std::vector<Output> outputs_;
  std::function<void()> work_;
};

}  // namespace troupe::mpi
