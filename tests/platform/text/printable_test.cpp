#include "platform/text/printable.hpp"

#include <gtest/gtest.h>

namespace troupe {
namespace {

TEST(Printable, KeepsText) {
  const std::string text = "a \"b\" \\n é 队列 😀";
  EXPECT_EQ(printable(text), text);
}

TEST(Printable, SpellsOutWhatATerminalWouldObey) {
  EXPECT_EQ(printable("\x1b[2J\n\x7f"), "\\u001b[2J\\u000a\\u007f");
  EXPECT_EQ(printable("\u009b|\u2028|\u202e|\u202c"), "\\u009b|\\u2028|\\u202e|\\u202c");
}

TEST(Printable, SpellsOutWhatIsNotUtf8) {
  EXPECT_EQ(printable("caf\xe9 \x9b"), R"(caf\xe9 \x9b)");
  EXPECT_EQ(printable("\xe9\x1b[2J"), R"(\xe9\u001b[2J)");
  EXPECT_EQ(printable("\xc0\x9b|\xe9\x98"), R"(\xc0\x9b|\xe9\x98)");
}

}  // namespace
}  // namespace troupe
