// Even with no secret configured, a job on several hosts must admit only the processes that know its default
// secret.
#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "tests/support/hosts.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

constexpr const char* secret_path = "/run/config/troupe/secret";

class DefaultSecret : public HostsTest {
 protected:
  static void join() {
    Communicator world = Communicator::from_env();
    expect_working(world);
    world.close();
  }

  static void use_folder(const std::string& name) { setenv("XDG_CONFIG_HOME", ("/run/" + name).c_str(), 1); }

 private:
  ScopedVariable quiet_{"TROUPE_LOG", "off"};
};

TEST_F(DefaultSecret, IsMadeOnceByRanksThatRaceAndServesTheNextJobToo) {
  run(hosts(6), [](int /*rank*/) {
    join();
    const auto made = fs::last_write_time(secret_path);
    EXPECT_EQ(fs::status(secret_path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    EXPECT_EQ(fs::file_size(secret_path), 65);
    EXPECT_EQ(count_entries("/run/config/troupe"), 1);
    join();
    EXPECT_EQ(fs::last_write_time(secret_path), made);
  });
}

TEST_F(DefaultSecret, IsNotMadeForAJobOnLoopback) {
  run({{{"192.0.2.1/24"}, "127.0.0.1"}}, [](int /*rank*/) {
    join();
    EXPECT_FALSE(fs::exists("/run/config"));
  });
}

TEST_F(DefaultSecret, KeepsOutAProcessWithAnotherOrWithNone) {
  run(hosts(2), [](int rank) {
    if (rank == 2) {
      EXPECT_TRUE(Process([] {
                    use_folder("stranger");
                    EXPECT_TRUE(fails(join, access_denied, "Set TROUPE_SECRET"));
                    EXPECT_TRUE(fails([] { Communicator::from_env({.secret = "off"}); }, access_denied));
                  }).passed());
    }
    join();
  });
}

TEST_F(DefaultSecret, OfAnotherUserOrAWrongOneThatIsSetDoesNotEndAJobWhoseRankIsLate) {
  constexpr uid_t nobody = 65534;
  if (!Process([] { _exit(setuid(nobody) == 0 ? 0 : 1); }).passed() || geteuid() == nobody)
    GTEST_SKIP() << "needs the right to become another user";
  run(hosts(2), [](int rank) {
    if (rank == 2) {
      EXPECT_TRUE(Process([] {
                    use_folder("stranger");
                    EXPECT_TRUE(fails([] { Communicator::from_env({.secret = "wrong"}); }, access_denied));
                    ASSERT_EQ(setuid(nobody), 0);
                    EXPECT_TRUE(fails(join, access_denied));
                  }).passed());
      std::this_thread::sleep_for(6s);
    }
    join();
  });
}

TEST_F(DefaultSecret, ThatDiffersBetweenHostsFailsEveryRankWithTheRemedy) {
  run(hosts(2), [](int rank) {
    use_folder("home" + std::to_string(rank / 2));
    EXPECT_TRUE(
        fails(join, access_denied, "Set TROUPE_SECRET to the same text on every rank, or copy /run/home"));
  });
}

TEST_F(DefaultSecret, GivesWayToOneThatIsSetOrToOff) {
  for (const char* value : {"swordfish", "off"}) {
    const ScopedVariable secret("TROUPE_SECRET", value);
    run(hosts(2), [](int /*rank*/) {
      join();
      EXPECT_FALSE(fs::exists("/run/config"));
    });
  }
}

TEST_F(DefaultSecret, IsFoundByARankThatCallsTheRootByItsLoopbackAddress) {
  run(hosts(2), [](int rank) {
    if (rank == 1) setenv("TROUPE_ROOT", "127.0.0.1:29400", 1);
    join();
  });
}

TEST_F(DefaultSecret, IsRefusedIfOthersCanWriteIt) {
  run(hosts(1), [](int rank) {
    use_folder(std::to_string(rank));
    const std::string folder = "/run/" + std::to_string(rank) + "/troupe";
    fs::create_directories(folder);
    ASSERT_TRUE(write_file(folder + "/secret", "known to all"));
    ASSERT_EQ(chmod((folder + "/secret").c_str(), 0666), 0);
    EXPECT_TRUE(fails(join, invalid_argument, "chmod 600"));
  });
}

TEST_F(DefaultSecret, ThatCannotBeMadeIsAnErrorWithTheRemedy) {
  run(hosts(1), [](int /*rank*/) {
    setenv("XDG_CONFIG_HOME", "/dev/null", 1);
    EXPECT_TRUE(fails(join, ErrorCode::system, "Set TROUPE_SECRET"));
    unsetenv("XDG_CONFIG_HOME");
    unsetenv("HOME");
    EXPECT_TRUE(fails(join, invalid_argument, "Set TROUPE_SECRET"));
  });
}

}  // namespace
}  // namespace troupe::test
