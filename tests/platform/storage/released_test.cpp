// A state folder as a released version wrote it.
#include "tests/platform/storage/model.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

TEST(StoredStateFolder, OfVersionOneOpensWhole) {
  const Folder scratch;
  std::filesystem::copy(RELEASED "/state-1", scratch.path("state"));
  OpenFolder open(storage::open_disk(scratch.path("state")));
  StoredState expected = backlog(1, 6);
  expected.queues["queue/in"].erase(3);
  expected.queues["dead"][300] = "inheaderpayload";
  expected.values["key"] = "text";
  EXPECT_EQ(open.state, expected);

  open.folder->read(
      "dead", serials(300, 301), 1, 1, [](const storage::RecordHeader& header, const std::byte*) {
        EXPECT_EQ(std::tuple(header.transaction, header.owner, header.generation, header.sequence,
                             header.label, header.flags, header.reason, header.attempts),
                  std::tuple(1U, 2U, 3U, 4U, 5U, 6, 7, 8));
        EXPECT_EQ(std::tuple(header.source_bytes, header.header_bytes, header.bytes), std::tuple(2, 6, 7U));
      });
}

}  // namespace
}  // namespace troupe::test
