// Gateway files as released versions wrote them.
#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "platform/gateway/config.hpp"

namespace troupe::test {
namespace {

// The file has every key, none at its default. A later release may write more, but nothing less.
TEST(StoredGatewayFile, OfVersionOneOpensWhole) {
  const std::string path = RELEASED "/gateway-1.json";
  const auto stored = nlohmann::json::parse(std::ifstream(path)).flatten();
  const auto opened = nlohmann::json::parse(gateway::write_config(gateway::read_config(path))).flatten();
  ASSERT_GT(stored.size(), 40U);
  for (const auto& [place, value] : stored.items()) {
    if (place != "/version") EXPECT_EQ(opened.value(place, nlohmann::json()), value) << place;
  }
}

}  // namespace
}  // namespace troupe::test
