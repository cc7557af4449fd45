// One MPI call that is under way. The blocking, the nonblocking and the persistent form of a call all start
// the same operation, and differ only in when they wait for it.
#pragma once

#include <optional>
#include <troupe/future.hpp>
#include <troupe/transfer.hpp>

#include "requests/staging.hpp"
#include "requests/status.hpp"

namespace troupe::mpi {

/// The engine is given bytes and not elements, except in a reduction. Datatypes that differ but describe the
/// same bytes therefore match, as do MPI_BYTE and MPI_PACKED with any other.
class Operation {
  // This comes first, so that it is destroyed after the futures, which wait for the engine to stop using it.
  std::unique_ptr<Staging> staging_;

 public:
  Staging& staging() { return staging_ ? *staging_ : create_staging(); }

  // These give the region's packed bytes, at an address with this alignment. That is the program's own memory
  // if possible. Otherwise it is a copy, which is packed now for an input, and unpacked by `finish` for an
  // output.
  std::span<std::byte> input(const Region& region, std::size_t alignment = 1) {
    return is_usable(region, alignment) ? std::span(region.first_byte(), region.bytes())
                                        : staging().pack(region);
  }
  std::span<std::byte> output(const Region& region, std::size_t alignment = 1) {
    return is_usable(region, alignment) ? std::span(region.first_byte(), region.bytes())
                                        : staged_output(region);
  }
  [[gnu::noinline]] std::span<std::byte> staged_output(const Region& region);

  // Like those two, but a regular layout such as a vector's becomes a strided buffer, which needs no copy.
  ConstBuffer strided_input(const Region& region) {
    if (region.type->is_dense) return {region.first_byte(), region.bytes()};
    return not_dense(region, false);
  }
  Buffer strided_output(const Region& region) { return strided(region, true); }
  Buffer strided(const Region& region, bool is_output) {
    if (region.type->is_dense) return {region.first_byte(), region.bytes()};
    return not_dense(region, is_output);
  }

  /// A future that the operation still waits for, if there is one. It does not move any data.
  [[nodiscard]] std::optional<FutureRef> pending() const {
    if (received.valid() && !FutureRef(received).has_finished()) return FutureRef(received);
    if (done.valid() && !FutureRef(done).has_finished()) return FutureRef(done);
    return std::nullopt;
  }
  [[nodiscard]] bool has_staged_output() const { return staging_ && staging_->has_output(); }
  /// Returns false if the operation may still have to wait for another rank's program.
  bool cancel();

  /// Waits for the futures, and completes the output. It fills in `status` even if it throws.
  void finish(Status& status) {
    if (is_from_null) status.source = MPI_PROC_NULL;
    if (received.valid()) return finish_receive(status);
    if (done.valid()) done.get();
    if (staging_) staging_->finish(SIZE_MAX);
  }
  /// Frees what a finished operation still holds.
  void clear() {
    if (received.valid()) received = {};
    staging_.reset();
    is_from_null = is_cancellable_send = false;
  }
  /// The end of a blocking call.
  void wait(MPI_Status* status = MPI_STATUS_IGNORE);

  /// The send or the collective, if there is one.
  Future<void> done;
  Future<Received> received;
  /// The operation receives from MPI_PROC_NULL, which takes no future.
  bool is_from_null = false;
  /// `done` is a send that the engine can withdraw.
  bool is_cancellable_send = false;

 private:
  static bool is_usable(const Region& region, std::size_t alignment) {
    return region.type->is_dense &&
           (reinterpret_cast<std::uintptr_t>(region.first_byte()) & (alignment - 1)) == 0;
  }
  [[gnu::noinline]] Staging& create_staging();
  [[gnu::noinline]] Buffer not_dense(const Region& region, bool is_output);
  void finish_receive(Status& status);
};

}  // namespace troupe::mpi
