#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "platform/storage/disk.hpp"
#include "tests/platform/storage/model.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using storage::open_disk;

class RealFolder : public testing::Test {
 protected:
  /// Runs `body` in a child process, for a test that changes its process irreversibly.
  static void in_child(const std::function<void()>& body) {
    const pid_t child = fork();
    if (child == 0) {
      EXPECT_NO_THROW(body());
      std::fflush(stdout);
      _exit(HasFailure() ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }

  Folder scratch_;
  std::string path_ = scratch_.path("troupe/state");
};

TEST_F(RealFolder, IsPrivateAndKeepsItsBacklog) {
  OpenFolder(open_disk(path_)).change_to(backlog(0, 3, 5 << 20));
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms{0700});
  for (const auto& file : fs::directory_iterator(path_))
    EXPECT_EQ(file.status().permissions(), fs::perms{0600});
  OpenFolder(open_disk(path_)).folder->close();
  EXPECT_TRUE(OpenFolder(open_disk(path_)).state == backlog(0, 3, 5 << 20));
}

TEST_F(RealFolder, GoesWhenThereIsNothingToRemember) {
  OpenFolder open(open_disk(path_));
  open.change_to(backlog(0, 10));
  open.change_to({});
  open.folder->close();
  open.folder->close();
  EXPECT_FALSE(fs::exists(path_));
  EXPECT_NO_THROW(open_disk(path_));
}

TEST_F(RealFolder, LeavesOtherFilesAlone) {
  fs::create_directories(path_);
  for (const std::string name : {"notes", "1.segment", "000000000001.segment.old"}) {
    std::ofstream(fs::path(path_) / name) << name;
  }
  OpenFolder(open_disk(path_)).folder->close();
  EXPECT_EQ(std::distance(fs::directory_iterator(path_), {}), 3);
}

TEST_F(RealFolder, KeepsASecondGatewayOut) {
  auto first = open_disk(path_);
  EXPECT_TRUE(fails([&] { open_disk(path_); }, ErrorCode::system, "another gateway"));
  first.reset();
  EXPECT_NO_THROW(open_disk(path_));
}

TEST_F(RealFolder, IsNotLockedByAForkedChild) {
  auto disk = open_disk(path_);
  const pid_t child = fork();
  if (child == 0) _exit(raise(SIGSTOP));
  waitpid(child, nullptr, WUNTRACED);
  disk.reset();
  EXPECT_NO_THROW(open_disk(path_));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

TEST_F(RealFolder, IsRefusedIfItCannotBeWritten) {
  EXPECT_TRUE(fails([&] { open_disk(scratch_.write("file", "") + "/state"); }, ErrorCode::invalid_argument,
                    "the key \"state\""));
  fs::create_directories(path_);
  fs::permissions(path_, fs::perms{0555});
  in_child([&] {
    // Root may write anywhere.
    if (geteuid() == 0 && setuid(65534) != 0) return;
    EXPECT_TRUE(fails([&] { open_disk(path_); }, ErrorCode::invalid_argument, path_ + ": Permission denied"));
  });
}

TEST_F(RealFolder, SurvivesALimitOnFileSize) {
  in_child([&] {
    const rlimit limit{.rlim_cur = 20000, .rlim_max = 20000};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    OpenFolder open(open_disk(path_));
    EXPECT_TRUE(fails([&] { open.change_to(backlog(0, 500)); }, ErrorCode::system, "ulimit -f"));
    // The journal reaches the limit too, and is then replaced by its summary.
    StoredState next = backlog(0, 5);
    for (int count = 0; count < 1000; ++count) {
      next.values["count"] = std::to_string(count);
      if (error_of([&] { open.change_to(next); })) open.change_to(next);
    }
  });
  EXPECT_EQ(OpenFolder(open_disk(path_)).state.queues, backlog(0, 5).queues);
}

TEST_F(RealFolder, NeedsFewDescriptorsForManyQueues) {
  const auto descriptors = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto before = descriptors();
  StoredState state;
  for (int queue = 0; queue < 40; ++queue) state.queues[std::to_string(queue)][0] = "payload";
  OpenFolder(open_disk(path_)).change_to(state);
  const OpenFolder open(open_disk(path_));
  EXPECT_EQ(open.state, state);
  EXPECT_LE(descriptors(), before + 10);
}

}  // namespace
}  // namespace troupe::test
