// Processes of different builds must derive the same keys, so these tests compare with fixed values. Those
// were computed apart from Troupe, with Python's BLAKE2b and libsodium's Argon2id.
#include "transport/sockets/keys.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace troupe::test {
namespace {

std::string start_of_key(std::string_view secret) {
  const Digest key = derive_key(secret, "job");
  return fmt::format("{:02x}", fmt::join(std::span(key).first(8), ""));
}

TEST(Keys, ComeFromATypedSecretThroughThePasswordHash) {
  const std::string expected = "05613dfbf6536a46";
  EXPECT_EQ(start_of_key("swordfish"), expected);
  // More secrets than a process remembers.
  for (int other = 0; other < 10; ++other) {
    EXPECT_NE(start_of_key(std::to_string(other)), expected);
    EXPECT_EQ(start_of_key("swordfish"), expected);
  }
}

TEST(Keys, ComeFromARandomSecretOrNoneThroughThePlainHash) {
  EXPECT_EQ(start_of_key(""), "e8f0ba7e903c560d");
  std::string random;
  for (int byte = 0; byte < 32; ++byte) random += "0a";
  EXPECT_EQ(start_of_key(random), "91177a1caf828a0d");
}

}  // namespace
}  // namespace troupe::test
