// A file for the tests of the MMIO transport to map. That transport's ranks communicate through a "region" of
// device memory that they all map.
#pragma once

#include <random>

#include "tests/support/files.hpp"

namespace troupe::test {

/// A temporary file that stands in for a device's memory. It starts full of random bytes, as a device's
/// memory may.
class RegionFile {
 public:
  explicit RegionFile(std::size_t bytes) { fill(bytes, 1); }

  [[nodiscard]] const std::string& path() const { return path_; }

  /// Replaces the contents with `bytes` random bytes.
  void fill(std::size_t bytes, unsigned seed) {
    std::mt19937 random(seed);
    std::string text(bytes, 0);
    for (char& letter : text) letter = static_cast<char>(random());
    path_ = folder_.write("region", text);
  }

 private:
  Folder folder_;
  std::string path_;
};

}  // namespace troupe::test
