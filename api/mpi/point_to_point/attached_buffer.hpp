// The buffer that a program attaches for MPI_Bsend, to the process or to one communicator.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "support/arguments.hpp"

namespace troupe::mpi {

/// Messages are copied to the heap, and the program's buffer only limits how much they may take together. So
/// that limit holds exactly, with no fragmentation. Any thread may call the functions.
class AttachedBuffer {
 public:
  /// With MPI_BUFFER_AUTOMATIC there is no limit.
  void attach(void* address, MPI_Count size);
  /// Waits for the buffer's messages. `address` points to one of the program's pointers.
  void detach(void* address, CountResult size);

  /// Returns an object that gives the space back when it is destroyed, or nothing if no buffer is attached.
  std::optional<std::shared_ptr<const void>> reserve(std::size_t bytes);

  /// Frees all the space, and waits for the messages that had it.
  void flush();
  /// Frees all the space at once. The messages are not in the program's buffer, so they go on regardless.
  void release();

 private:
  /// The sizes of the unfinished messages, each with one byte more so that empty ones count.
  using Usage = std::shared_ptr<std::atomic<std::size_t>>;

  Usage take_usage();

  std::mutex mutex_;
  void* address_ = nullptr;
  std::size_t size_ = 0;
  /// Null unless a buffer is attached.
  Usage used_;
};

}  // namespace troupe::mpi
