#pragma once

#include <random>

#include "tests/support/files.hpp"

namespace troupe::test {

/// A plain file that stands in for a device. It starts full of random bytes, as a device may.
class RegionFile {
 public:
  explicit RegionFile(std::size_t bytes) { fill(bytes, 1); }

  [[nodiscard]] const std::string& path() const { return path_; }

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
