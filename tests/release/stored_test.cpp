// Gateway files as released versions wrote them.
#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "platform/gateway_file/config.hpp"

namespace troupe::test {
namespace {

// The file sets every key to a value other than its default. A later release may add keys, but must keep all
// of these.
TEST(StoredGatewayFile, OfVersionOneOpensWhole) {
  const std::string path = RELEASED "/gateway-1.json";
  const auto stored = nlohmann::json::parse(std::ifstream(path)).flatten();
  const gateway::Config config = gateway::read_config(path);
  auto opened = nlohmann::json::parse(gateway::write_config(config)).flatten();
  // This value has since become the default, which is not written.
  ASSERT_EQ(config.groups.at("g").gap_timeout, never);
  opened.emplace("/groups/0/gap_timeout", "never");
  ASSERT_GT(stored.size(), 40U);
  for (const auto& [place, value] : stored.items()) {
    if (place != "/version") EXPECT_EQ(opened.value(place, nlohmann::json()), value) << place;
  }
}

}  // namespace
}  // namespace troupe::test
