// The only code that touches an MMIO region, the device memory or file that a job's ranks share. An emulated
// device tolerates any access, but a bad access to a real device can hang the machine. So every access is
// checked against the region's layout, in every build.
#pragma once

#include <span>
#include <string>

#include "platform/os/memory.hpp"
#include "transport/mmio/layout.hpp"

namespace troupe::mmio {

/// One rank's mapping of the region. Offsets are in bytes. An access must be in bounds, aligned and of the
/// right width. A rank may write only the words that the Layout gives to it. It may not read back its own
/// doorbells (the counters that announce new data), so it keeps a private copy of their values. An access
/// that breaks a rule is not made, and throws an internal error.
class Region {
 public:
  /// Throws if the file is missing, is too small for `ranks` ranks, or cannot be mapped.
  Region(const std::string& path, int rank, int ranks);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }

  // Doorbells and control blocks (each rank's identity and heartbeat) use 32-bit words, because a bus may
  // split a wider access in two.

  /// An acquire load: no later access can move before it. It pairs with the writer's `store`.
  [[nodiscard]] std::uint32_t load(std::size_t offset) const;
  /// A release store: every earlier access finishes first.
  void store(std::size_t offset, std::uint32_t value);

  // The slots, which hold the data, use 64-bit words. A split access does no harm here, because nobody reads
  // a slot until its doorbell announces it.

  void read(std::size_t offset, std::span<std::uint64_t> words) const;
  void write(std::size_t offset, std::span<const std::uint64_t> words);

 private:
  enum class Access : std::uint8_t { load, store };

  Region(const std::string& path, const FileDescriptor& file, int rank, int ranks);
  /// The address of `count` words at `offset`. Throws if the access would break one of the rules above.
  template <class Word>
  volatile Word* checked_address(Access access, std::size_t offset, std::size_t count) const;

  std::string path_;
  int rank_;
  Layout layout_;
  Mapping memory_;
};

/// Opens a region's file for reading and writing. Throws an error that names TROUPE_MMIO_PATH if it cannot.
FileDescriptor open_region(const std::string& path);

}  // namespace troupe::mmio
