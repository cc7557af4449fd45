#include "cli/gateway/text.hpp"

#include <gtest/gtest.h>

namespace troupe::cli {
namespace {

TEST(Printable, KeepsText) {
  const std::string text = "a \"b\" \\n é 队列 😀";
  EXPECT_EQ(printable(text), text);
}

TEST(Printable, SpellsOutWhatATerminalWouldObey) {
  EXPECT_EQ(printable("\x1b[2J\n\x7f"), "\\u001b[2J\\u000a\\u007f");
  EXPECT_EQ(printable("\u009b|\u2028|\u202e|\u202c"), "\\u009b|\\u2028|\\u202e|\\u202c");
}

}  // namespace
}  // namespace troupe::cli
