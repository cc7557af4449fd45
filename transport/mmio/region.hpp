// The one way to touch device memory. An emulated device forgives everything and a real one may hang the
// machine, so each access is checked against the layout, in every build.
#pragma once

#include <span>
#include <string>

#include "platform/os/memory.hpp"
#include "transport/mmio/layout.hpp"

namespace troupe::mmio {

/// A rank's view of the region. An access that breaks a rule throws an internal error, and is not made.
class Region {
 public:
  /// Throws if the file is missing, too small for so many ranks, or cannot be mapped.
  Region(const std::string& path, int rank, int ranks);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }

  // Desks and doorbells have words of 32 bits, since a bus may split a wider access in two.

  /// No later access passes it. Pairs with the writer's `store`.
  [[nodiscard]] std::uint32_t load(std::size_t offset) const;
  /// Comes after every earlier access.
  void store(std::size_t offset, std::uint32_t value);

  // Slots have words of 64 bits. Nobody reads one before its doorbell has rung, so these may be split.

  void read(std::size_t offset, std::span<std::uint64_t> words) const;
  void write(std::size_t offset, std::span<const std::uint64_t> words);

 private:
  enum class Access : std::uint8_t { load, store };

  Region(const std::string& path, const FileDescriptor& file, int rank, int ranks);
  template <class Word>
  volatile Word* reach(Access access, std::size_t offset, std::size_t count) const;

  std::string path_;
  int rank_;
  Layout layout_;
  Mapping memory_;
};

/// Opens a region's file for reading and writing, or says why not.
FileDescriptor open_region(const std::string& path);

}  // namespace troupe::mmio
