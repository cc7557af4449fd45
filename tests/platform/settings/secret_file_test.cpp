#include "platform/settings/secret_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/errors.hpp"
#include "tests/support/files.hpp"

namespace troupe {
namespace {

class SecretFile : public testing::Test {
 protected:
  // A umask of 002 would make every file writable by its group.
  SecretFile() : old_umask_(umask(022)) {}
  ~SecretFile() override { umask(old_umask_); }

  [[nodiscard]] std::string read(const std::string& text) const {
    return read_secret_file(folder_.write("secret", text));
  }

  static testing::AssertionResult is_refused(const std::string& path, const std::string& why) {
    return test::fails([&] { read_secret_file(path); }, ErrorCode::invalid_argument, why);
  }

  mode_t old_umask_;
  test::Folder folder_;
};

TEST_F(SecretFile, ReadsTheSameHoweverItWasSaved) {
  for (const char* text : {"a b\nc", "a b\nc\n", "\xef\xbb\xbf a b\r\nc\r\n", "\n\ta b\nc \n\n"})
    EXPECT_EQ(read(text), "a b\nc");
}

TEST_F(SecretFile, MayHoldAnyBytes) {
  const std::string random("\xff\xfes\0\x80", 5);
  EXPECT_EQ(read(random), random);
  EXPECT_EQ(read(std::string(64 << 10, 's')).size(), 64 << 10);
}

TEST_F(SecretFile, RefusesWhatIsNoSecret) {
  const std::string path = folder_.path("secret");
  EXPECT_TRUE(is_refused(folder_.write("secret", "\xef\xbb\xbf \r\n"), path + ": it is empty"));
  EXPECT_TRUE(is_refused(folder_.write("secret", std::string(70'000, 's')), path + ": it is larger"));
  EXPECT_TRUE(is_refused("/dev/zero", "it is larger than 64 KiB"));
  EXPECT_TRUE(is_refused(folder_.path("absent"), "No such file"));
  EXPECT_TRUE(is_refused(folder_.path(""), "Is a directory"));
}

TEST_F(SecretFile, RefusesAFileThatOthersCanWrite) {
  const std::string path = folder_.write("secret", "s");
  for (const mode_t mode : {0620, 0602, 0666}) {
    ASSERT_EQ(chmod(path.c_str(), mode), 0);
    EXPECT_TRUE(is_refused(path, "run: chmod 600 " + path));
  }
  for (const mode_t mode : {0400, 0600, 0644}) {
    ASSERT_EQ(chmod(path.c_str(), mode), 0);
    EXPECT_EQ(read_secret_file(path), "s");
  }
}

TEST_F(SecretFile, RefusesAnotherUsersFile) {
  const std::string path = folder_.write("secret", "s");
  if (chown(path.c_str(), 54321, 54321) != 0) GTEST_SKIP() << "only root can give a file away";
  EXPECT_TRUE(is_refused(path, "it belongs to user 54321"));
}

}  // namespace
}  // namespace troupe
