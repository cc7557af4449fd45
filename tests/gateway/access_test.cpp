// Who may use a gateway, and which gateways may link.
#include <grp.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "tests/gateway/children.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

constexpr auto denied = ErrorCode::access_denied;
constexpr uid_t owner = 60'001;
constexpr uid_t guest = 60'002;
constexpr gid_t club = 60'003;
constexpr uid_t stranger = 60'004;

bool become(uid_t user, const std::vector<gid_t>& groups = {}) {
  return setgroups(groups.size(), groups.data()) == 0 && setgid(user) == 0 && setuid(user) == 0;
}

class Users : public testing::Test {
 protected:
  void SetUp() override {
    if (!Process([] { _exit(become(stranger) ? 0 : 1); }).passed())
      GTEST_SKIP() << "only root can act as other users";
  }

  static Child as_user(uid_t user, const std::vector<gid_t>& groups, const Child::Body& body) {
    return Child([&](Gate& gate) {
      ASSERT_TRUE(become(user, groups));
      // A change of user cancels the signal that ends a child with its parent.
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      body(gate);
    });
  }

  [[nodiscard]] Child server() const {
    return as_user(owner, {}, [this](Gate& gate) {
      const Served gateway("'allow': {'users': [60002], 'groups': [60003]}, 'queues': [{'name': 'q'}]",
                           name_);
      gate.stay();
    });
  }

  void pass_a_message() const {
    const Gateway gateway = Gateway::connect(name_);
    Producer producer = gateway.producer("q");
    Consumer consumer = gateway.consumer("q");
    finish(send(producer, 1, {}, 100'000));
    EXPECT_EQ(take(consumer, 1), Numbers{1});
    EXPECT_EQ(fates(producer), (Numbers{1, 0, 0}));
  }

  std::string name_ = unique_name();
};

TEST_F(Users, AreServedIfAllowedButOnlyTheOwnerAndRootMayEdit) {
  Child gateway = server();
  const auto edit = [&] { Gateway::connect(name_).change("{}"); };
  const auto use_only = [&](Gate&) {
    pass_a_message();
    EXPECT_EQ(Status(Gateway::connect(name_)).name, name_);
    EXPECT_TRUE(fails(edit, denied));
  };
  std::array clients{
      as_user(guest, {}, use_only), as_user(stranger, {7, club}, use_only),
      as_user(owner, {}, [&](Gate&) { edit(); }), as_user(stranger, {}, [&](Gate&) {
        EXPECT_TRUE(fails([&] { (void)Gateway::connect(name_).producer("q"); }, denied, "60004"));
        EXPECT_TRUE(fails([&] { (void)Gateway::connect(name_).consumer("q"); }, denied));
        EXPECT_TRUE(fails([&] { (void)Gateway::connect(name_).status(); }, denied));
      })};
  gateway.start();
  for (Child& client : clients) {
    client.release();
    EXPECT_TRUE(client.passed());
  }
  pass_a_message();
  edit();
}

TEST_F(Users, LeaveNothingInDevShmThroughAHundredKills) {
  std::deque<Child> children;
  for (int round = 0; round < 100; ++round) {
    children.push_back(server());
    children.push_back(as_user(guest, {}, [&](Gate& gate) {
      pass_a_message();
      Producer producer = Gateway::connect(name_).producer("q");
      put(producer, {2});
      ASSERT_FALSE(HasFailure());
      gate.stay();
    }));
  }
  for (std::size_t i = 0; i < children.size(); i += 2) {
    children[i].start();
    children[i + 1].start();
    children[i + i / 2 % 2].kill();
    children[i + 1 - i / 2 % 2].kill();
  }
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/shm", absent)) {
    struct stat facts{};
    lstat(entry.path().c_str(), &facts);
    EXPECT_TRUE(facts.st_uid != owner && facts.st_uid != guest) << entry.path();
  }
}

TEST(Sockets, APathServesClientsAndIsRemovedAfterwards) {
  const Folder folder;
  const std::string file =
      folder.write("g.json", gateway_file(unique_name(), "'socket': 's', 'queues': [{'name': 'q'}]"));
  {
    const GatewayServer server = GatewayServer::from_file(file);
    EXPECT_THAT(error_of([&] { const Served rival("'socket': '" + folder.path("s") + "'"); }).value().what(),
                HasSubstr(folder.path("s")));
    EXPECT_EQ(Status(Gateway::connect(folder.path("s"))).name, server.name());
  }
  EXPECT_FALSE(std::filesystem::exists(folder.path("s")));
}

TEST(Sockets, AFileInTheWayIsLeftAlone) {
  const Folder folder;
  const std::string path = folder.write("precious", "data");
  EXPECT_THAT(error_of([&] { const Served gateway("'socket': '" + path + "'"); }).value().what(),
              HasSubstr(path));
  EXPECT_EQ(std::filesystem::file_size(path), 4);
}

class Secrets : public ModeTest {
 protected:
  [[nodiscard]] std::string secret(const std::string& text) {
    if (text.empty()) return "";
    const std::string path = folder_.write(std::to_string(++files_), text);
    std::filesystem::permissions(path, std::filesystem::perms::owner_read);
    return "'secret_file': '" + path + "', ";
  }

  Peers peers_;
  Folder folder_;
  int files_ = 0;
};
TROUPE_IN_ALL_MODES(Secrets);

TEST_P(Secrets, MustBeTheSameAtBothEnds) {
  const Served right(peers_.keys(1, secret("open sesame\n") + receiver_keys()));
  Consumer consumer = right.consumer("out");
  for (const char* wrong : {"open barley", ""}) {
    const Served left(peers_.keys(0, secret(wrong) + sender_keys(1)));
    Producer producer = left.producer("in");
    put(producer, {1});
    EXPECT_TRUE(blocked_by(left, "in>c", {"secret"}));
    EXPECT_EQ(entity(right, "c").received, 0);
  }
  const Served left(peers_.keys(0, secret("\xef\xbb\xbfopen sesame\r\n") + sender_keys()));
  Producer producer = left.producer("in");
  put(producer, {3});
  EXPECT_EQ(take(consumer, 1), Numbers{3});
  EXPECT_THAT(left.configuration() + left.status(), testing::Not(HasSubstr("sesame")));
}

TEST_P(Secrets, ASenderWithOneDoesNotTrustAReceiverWithout) {
  const Served right(peers_.keys(1, receiver_keys()));
  const Served left(peers_.keys(0, secret("open sesame") + sender_keys(1)));
  Producer producer = left.producer("in");
  put(producer, {1});
  EXPECT_TRUE(blocked_by(left, "in>c", {"secret"}));
  EXPECT_EQ(entity(right, "c").received, 0);
}

TEST(Secret, IsNeededBeyondLoopbackAndMustBeReadable) {
  const Folder folder;
  const Peers peers;
  const auto refusal = [&](const std::string& key) -> std::string {
    return error_of([&] { const Served gateway(peers.keys(1, key + ", " + receiver_keys())); })
        .value()
        .what();
  };
  EXPECT_THAT(refusal("'listen': '0.0.0.0:" + std::to_string(peers.port(1).number()) + "'"),
              HasSubstr("secret"));
  EXPECT_THAT(refusal("'secret_file': '" + folder.path("absent") + "'"), HasSubstr(folder.path("absent")));
}

}  // namespace
}  // namespace troupe::test
