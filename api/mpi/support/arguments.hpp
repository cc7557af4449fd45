// Types and checks for the arguments of MPI functions.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <climits>
#include <span>
#include <string_view>

#include "support/failure.hpp"

namespace troupe::mpi {

/// An array of counts or displacements. A function takes them as `int`, and its form for large counts as
/// `MPI_Count`.
class Counts {
 public:
  Counts(const int* values) : small_(values) {}
  Counts(const MPI_Count* values) : large_(values) {}

  MPI_Count operator[](std::size_t index) const {
    if (small_ != nullptr) return small_[index];
    if (large_ == nullptr) fail(MPI_ERR_ARG, "an array of counts or displacements is null");
    return large_[index];
  }

 private:
  const int* small_ = nullptr;
  const MPI_Count* large_ = nullptr;
};

/// The `int` or `MPI_Count` in which a function returns a count.
class CountResult {
 public:
  CountResult(int* place) : small_(place) {}
  CountResult(MPI_Count* place) : large_(place) {}

  [[nodiscard]] MPI_Count get() const { return small_ != nullptr ? *small_ : *large_; }
  [[nodiscard]] bool can_hold(MPI_Count value) const { return small_ == nullptr || value <= INT_MAX; }
  /// Stores MPI_UNDEFINED if the value does not fit, as the standard asks.
  void set(MPI_Count value) const {
    if (small_ == nullptr) {
      *large_ = value;
    } else {
      *small_ = can_hold(value) ? static_cast<int>(value) : MPI_UNDEFINED;
    }
  }

 private:
  int* small_ = nullptr;
  MPI_Count* large_ = nullptr;
};

template <class T>
void require_pointer(T* pointer, const char* name) {
  if (pointer == nullptr) fail(MPI_ERR_ARG, "{} is null", name);
}

inline std::size_t checked_count(MPI_Count count, const char* name = "count") {
  if (count < 0) fail(MPI_ERR_COUNT, "{} is {}, but must not be negative", name, count);
  return count;
}

/// Returns the program's array `name`, which may be null only if it is empty.
template <class T>
std::span<T> checked_array(T* values, MPI_Count length, const char* name) {
  if (length < 0) fail(MPI_ERR_ARG, "the length of {} is {}, but must not be negative", name, length);
  if (length > 0) require_pointer(values, name);
  return {values, static_cast<std::size_t>(length)};
}

/// Copies as much of `text` as fits into `capacity` bytes, with a final NUL, and returns the length of the
/// copy.
inline int copy_text(std::string_view text, char* destination, std::size_t capacity) {
  const std::size_t length = text.copy(destination, capacity - 1);
  destination[length] = '\0';
  return static_cast<int>(length);
}

}  // namespace troupe::mpi
