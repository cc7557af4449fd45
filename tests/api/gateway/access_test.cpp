// Who may use a gateway, whose gateways a client trusts, and which gateways may link.
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <csignal>
#include <filesystem>
#include <sstream>

#include "platform/os/abstract_sockets.hpp"
#include "tests/api/gateway/children.hpp"
#include "tests/support/connections.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;

constexpr auto denied = ErrorCode::access_denied;
constexpr uid_t owner = 60'001;
constexpr uid_t guest = 60'002;
constexpr gid_t club = 60'003;
constexpr uid_t stranger = 60'004;

bool become(uid_t user, const std::vector<gid_t>& groups = {}) {
  return setgroups(groups.size(), groups.data()) == 0 && setgid(user) == 0 && setuid(user) == 0;
}

constexpr const char* one_queue =
    "'allow': {'users': [60001, 60002], 'groups': [60003]}, 'queues': [{'name': 'q', 'durability': 'none'}]";

SocketAddress abstract_address(const std::string& name) {
  SocketAddress address;
  auto* const local = reinterpret_cast<sockaddr_un*>(address.data());
  local->sun_family = AF_UNIX;
  address.length =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(local->sun_path + 1, sizeof local->sun_path - 1);
  return address;
}

/// How an impostor holds a gateway's address: only bound, listening, or listening with a full backlog.
enum class Hold : std::uint8_t { bound, listening, full };

void hold_address(const RawSocket& socket, SocketAddress address, Hold how) {
  ASSERT_EQ(bind(socket.number, address.data(), address.length), 0);
  if (how != Hold::bound) ASSERT_EQ(listen(socket.number, how == Hold::full ? 0 : 100), 0);
  if (how == Hold::full) ASSERT_EQ(connect(RawSocket(AF_UNIX).number, address.data(), address.length), 0);
}

class Users : public testing::Test {
 protected:
  void SetUp() override {
    if (!Process([] { _exit(become(stranger) ? 0 : 1); }).passed())
      GTEST_SKIP() << "only root can act as other users";
    fs::permissions(folder_.path(""), fs::perms::all);
  }

  Child as_user(uid_t user, const std::vector<gid_t>& groups, const Child::Body& body) const {
    return Child([&](ChildSync& child_sync) {
      const ScopedVariable state("XDG_STATE_HOME", folder_.path("state-" + std::to_string(user)));
      ASSERT_TRUE(become(user, groups));
      // Changing the user clears the signal that kills a child when its parent dies, so set it again.
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      body(child_sync);
    });
  }

  [[nodiscard]] Child server(uid_t user = owner, const std::string& keys = one_queue) const {
    return as_user(user, {}, [&](ChildSync& child_sync) {
      const LocalGateway gateway(keys, name_);
      child_sync.ready_and_sleep();
    });
  }

  [[nodiscard]] Child holder(uid_t user, const std::string& address, Hold how) const {
    return as_user(user, {}, [&](ChildSync& child_sync) {
      const RawSocket socket(AF_UNIX);
      hold_address(socket, abstract_address(address), how);
      child_sync.ready_and_sleep();
    });
  }

  bool passes_as(uid_t user, const std::function<void()>& body) const {
    Child child = as_user(user, {}, [&](ChildSync&) { body(); });
    child.release();
    return child.passed();
  }

  void expect_second_gateway_refused() const {
    // Give the second gateway its own state folder, so that only the duplicate name can stop it.
    const std::string keys = "'state': '" + folder_.path("second") + "'";
    EXPECT_TRUE(fails([&] { const LocalGateway second(keys, name_); }, ErrorCode::system, "already answers"));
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
  Folder folder_;
};

TEST_F(Users, AreServedIfAllowedButOnlyTheOwnerAndRootMayEdit) {
  const ScopedVariable trusted("TROUPE_GATEWAY_USERS", "60001");
  Child gateway = server();
  const auto edit = [&] { Gateway::connect(name_).change("{}"); };
  const auto use_only = [&](ChildSync&) {
    pass_a_message();
    EXPECT_EQ(Status(Gateway::connect(name_)).name, name_);
    EXPECT_TRUE(fails(edit, denied));
  };
  std::array clients{
      as_user(guest, {}, use_only), as_user(stranger, {7, club}, use_only),
      as_user(owner, {}, [&](ChildSync&) { edit(); }), as_user(stranger, {}, [&](ChildSync&) {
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
  const ScopedVariable trusted("TROUPE_GATEWAY_USERS", "60001");
  std::deque<Child> children;
  for (int round = 0; round < 100; ++round) {
    children.push_back(server());
    children.push_back(as_user(guest, {}, [&](ChildSync& child_sync) {
      pass_a_message();
      Producer producer = Gateway::connect(name_).producer("q");
      put(producer, {2});
      ASSERT_FALSE(HasFailure());
      child_sync.ready_and_sleep();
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

TEST_F(Users, RefuseAnotherUsersGatewayUnlessTheyNameThatUser) {
  const std::string path = folder_.path("socket");
  Child gateway = server(stranger, "'socket': '" + path + "', " + one_queue);
  gateway.start();
  for (const uid_t user : {guest, uid_t{0}}) {
    EXPECT_TRUE(passes_as(user, [&] {
      for (const std::string& target : {name_, path}) {
        const auto connect = [&] { Gateway::connect(target); };
        EXPECT_TRUE(fails(connect, denied, "is run by user 60004"));
        EXPECT_TRUE(fails(connect, denied, "add 60004 to TROUPE_GATEWAY_USERS"));
        const ScopedVariable others("TROUPE_GATEWAY_USERS", "6000,no-such-person");
        EXPECT_TRUE(fails(connect, denied, "\"no-such-person\", but this host has no such user"));
        const ScopedVariable named("TROUPE_GATEWAY_USERS", "no-such-person,, 60004 ,7");
        EXPECT_NO_THROW(connect());
      }
    }));
  }
}

TEST_F(Users, SendNothingToAListenerThatTheyRefuse) {
  Child listener = as_user(stranger, {}, [&](ChildSync& child_sync) {
    const RawSocket socket(AF_UNIX);
    hold_address(socket, abstract_address("troupe-gateway-" + name_), Hold::listening);
    child_sync.ready();
    char byte = 0;
    EXPECT_EQ(read(accept(socket.number, nullptr, nullptr), &byte, 1), 0);
  });
  listener.start();
  EXPECT_TRUE(fails([&] { Gateway::connect(name_); }, denied, "60004"));
  EXPECT_TRUE(listener.passed());
}

TEST_F(Users, TrustRootsGatewayButPreferTheirOwn) {
  Child roots = server(0);
  Child own = server();
  roots.start();
  EXPECT_TRUE(passes_as(owner, [&] { pass_a_message(); }));
  own.start();
  EXPECT_TRUE(passes_as(owner, [&] { EXPECT_EQ(Status(Gateway::connect(name_)).pid, own.pid()); }));
  EXPECT_TRUE(passes_as(guest, [&] { EXPECT_EQ(Status(Gateway::connect(name_)).pid, roots.pid()); }));
}

TEST_F(Users, TrustTheGatewayThatSystemdRuns) {
  const auto own_mounts = [] {
    return unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
  };
  if (!Process([&] { _exit(own_mounts() ? 0 : 1); }).passed()) GTEST_SKIP() << "needs a mount namespace";
  const std::string runtime = folder_.path("run/troupe");
  const std::string instance = runtime + "/" + name_;
  const std::string passwd = folder_.write("passwd", "");
  fs::create_directories(instance);
  for (const std::string& path : {folder_.path("run"), runtime, instance, passwd})
    ASSERT_EQ(chmod(path.c_str(), 0755), 0);
  ASSERT_EQ(chown(instance.c_str(), owner, owner), 0);
  Child gateway = server(owner, "'socket': '" + instance + "/s', " + one_queue);
  gateway.start();

  const auto expect_trust = [&](bool trusted) {
    return Process([&] {
             ASSERT_TRUE(own_mounts());
             ASSERT_EQ(mount(folder_.path("run").c_str(), "/run", nullptr, MS_BIND, nullptr), 0);
             ASSERT_EQ(mount(passwd.c_str(), "/etc/passwd", nullptr, MS_BIND, nullptr), 0);
             ASSERT_TRUE(become(guest));
             for (const std::string& target : {name_, "/run/troupe/" + name_ + "/s"}) {
               const auto connect = [&] { Gateway::connect(target); };
               EXPECT_TRUE(trusted ? !error_of(connect) : fails(connect, denied, "60001")) << target;
             }
           })
        .passed();
  };
  EXPECT_TRUE(expect_trust(true)) << "the owner of its runtime folder";
  ASSERT_EQ(chmod(runtime.c_str(), 01777), 0);
  EXPECT_TRUE(expect_trust(false)) << "anyone could have made that folder";
  ASSERT_EQ(chmod(runtime.c_str(), 0755), 0);
  ASSERT_EQ(chown(instance.c_str(), stranger, stranger), 0);
  EXPECT_TRUE(expect_trust(false)) << "the folder is another user's";
  std::ofstream(passwd) << "troupe:x:60001:60001::/:/bin/false\n";
  EXPECT_TRUE(expect_trust(true)) << "the user called troupe";
  std::ofstream(passwd) << "alice:x:60001:60001::/:/bin/false\n";
  const ScopedVariable named("TROUPE_GATEWAY_USERS", "alice");
  EXPECT_TRUE(expect_trust(true)) << "a user who is named";
}

// In a user namespace with no mapping, the client and the gateway both appear as the overflow user id, though
// they are different users.
TEST_F(Users, DoNotTakeAnUnmappedUserForThemselves) {
  if (!passes_as(guest, [] { _exit(unshare(CLONE_NEWUSER) == 0 ? 0 : 1); }))
    GTEST_SKIP() << "needs a user namespace";
  Child gateway = server();
  gateway.start();
  EXPECT_TRUE(passes_as(guest, [&] {
    ASSERT_EQ(unshare(CLONE_NEWUSER), 0);
    EXPECT_TRUE(fails([&] { Gateway::connect(name_); }, denied, "user namespace"));
    const ScopedVariable named("TROUPE_GATEWAY_USERS", std::to_string(geteuid()));
    pass_a_message();
  }));
}

TEST_F(Users, AreNotTakenForTheOwnerByAGatewayThatCannotIdentifyThem) {
  if (!passes_as(owner, [] { _exit(unshare(CLONE_NEWUSER) == 0 ? 0 : 1); }))
    GTEST_SKIP() << "needs a user namespace";
  Child gateway = as_user(owner, {}, [&](ChildSync& child_sync) {
    ASSERT_EQ(unshare(CLONE_NEWUSER), 0);
    const GatewayServer server = GatewayServer::from_text(gateway_file(name_, "'version': 1"));
    child_sync.ready_and_sleep();
  });
  gateway.start();
  const ScopedVariable trusted("TROUPE_GATEWAY_USERS", "60001");
  EXPECT_TRUE(passes_as(
      stranger, [&] { EXPECT_TRUE(fails([&] { Gateway::connect(name_); }, denied, "may not connect")); }));
}

TEST_F(Users, CannotKeepAGatewayFromStartingByHoldingItsName) {
  for (const Hold how : {Hold::bound, Hold::listening, Hold::full}) {
    SCOPED_TRACE(static_cast<int>(how));
    Child squatter = holder(stranger, "troupe-gateway-" + name_, how);
    Child decoy = holder(stranger, "troupe-gateway-" + name_ + "/0000000000000000", how);
    Child gateway = server();
    squatter.start();
    decoy.start();
    gateway.start();
    const auto use = [&] {
      pass_a_message();
      expect_second_gateway_refused();
    };
    EXPECT_TRUE(passes_as(owner, use));
    squatter.kill();
    EXPECT_TRUE(passes_as(owner, use)) << "once the name is free again";
  }
}

TEST_F(Users, EachReachTheirOwnGatewayOfOneName) {
  Child first = server(stranger);
  Child second = server(owner);
  first.start();
  second.start();
  EXPECT_TRUE(passes_as(stranger, [&] { EXPECT_EQ(Status(Gateway::connect(name_)).pid, first.pid()); }));
  EXPECT_TRUE(passes_as(owner, [&] { EXPECT_EQ(Status(Gateway::connect(name_)).pid, second.pid()); }));
}

TEST_F(Users, CannotStartASecondGatewayBesideAFrozenOne) {
  Child frozen = holder(owner, "troupe-gateway-" + name_, Hold::full);
  frozen.start();
  if (!owner_of_listener("troupe-gateway-" + name_))
    GTEST_SKIP() << "this kernel does not name a socket's owner";
  EXPECT_TRUE(passes_as(owner, [&] { expect_second_gateway_refused(); }));
}

TEST_F(Users, DoNotLinkTheirGatewaysWithoutASecret) {
  const Peers peers;
  Child right = server(stranger, peers.keys(1, receiver_keys()));
  right.start();
  EXPECT_TRUE(passes_as(owner, [&] {
    const LocalGateway left(peers.keys(0, sender_keys(1)));
    Producer producer = left.producer("in");
    put(producer, {1});
    EXPECT_TRUE(blocked_by(left, "in>c", {"user 60004"}));
  }));
  EXPECT_TRUE(passes_as(stranger, [&] { EXPECT_EQ(entity(Gateway::connect(name_), "c").received, 0); }));
}

TEST_F(Users, CannotPartTwoGatewaysByHoldingTheAddressOfTheirLink) {
  const Peers peers;
  const std::string address = "127.0.0.1:" + std::to_string(peers.port(1).number());
  std::ostringstream link;
  link << "troupe-" << owner << "-link-" << std::hex << std::hash<std::string>()(address);
  Child squatter = holder(stranger, link.str(), Hold::listening);
  squatter.start();
  EXPECT_TRUE(passes_as(owner, [&] {
    const LocalGateway right(peers.keys(1, receiver_keys()));
    EXPECT_EQ(own_listeners().size(), 2) << "for clients and for TCP, since the third address is held";
    const LocalGateway left(peers.keys(0, sender_keys()));
    Producer producer = left.producer("in");
    Consumer consumer = right.consumer("out");
    put(producer, {1});
    EXPECT_EQ(take(consumer, 1), Numbers{1});
  }));
}

TEST(Sockets, APathServesClientsAndIsRemovedAfterwards) {
  const Folder folder;
  const std::string file =
      folder.write("g.json", gateway_file(unique_name(), "'socket': 's', 'queues': [{'name': 'q'}]"));
  {
    const GatewayServer server = GatewayServer::from_file(file);
    EXPECT_THAT(
        error_of([&] { const LocalGateway rival("'socket': '" + folder.path("s") + "'"); }).value().what(),
        HasSubstr(folder.path("s")));
    EXPECT_EQ(Status(Gateway::connect(folder.path("s"))).name, server.name());
  }
  EXPECT_FALSE(std::filesystem::exists(folder.path("s")));
}

TEST(Sockets, AFileInTheWayIsLeftAlone) {
  const Folder folder;
  const std::string path = folder.write("precious", "data");
  EXPECT_THAT(error_of([&] { const LocalGateway gateway("'socket': '" + path + "'"); }).value().what(),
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
  const LocalGateway right(peers_.keys(1, secret("open sesame\n") + receiver_keys()));
  Consumer consumer = right.consumer("out");
  for (const char* wrong : {"open barley", ""}) {
    const LocalGateway left(peers_.keys(0, secret(wrong) + sender_keys(1)));
    Producer producer = left.producer("in");
    put(producer, {1});
    EXPECT_TRUE(blocked_by(left, "in>c", {"secret"}));
    EXPECT_EQ(entity(right, "c").received, 0);
  }
  const LocalGateway left(peers_.keys(0, secret("\xef\xbb\xbfopen sesame\r\n") + sender_keys()));
  Producer producer = left.producer("in");
  put(producer, {3});
  EXPECT_EQ(take(consumer, 1), Numbers{3});
  EXPECT_THAT(left.configuration() + left.status(), testing::Not(HasSubstr("sesame")));
}

TEST_P(Secrets, ASenderWithOneDoesNotTrustAReceiverWithout) {
  const LocalGateway right(peers_.keys(1, receiver_keys()));
  const LocalGateway left(peers_.keys(0, secret("open sesame") + sender_keys(1)));
  Producer producer = left.producer("in");
  put(producer, {1});
  EXPECT_TRUE(blocked_by(left, "in>c", {"secret"}));
  EXPECT_EQ(entity(right, "c").received, 0);
}

TEST(Secret, IsNeededBeyondLoopbackAndMustBeReadable) {
  const Folder folder;
  const Peers peers;
  const auto refusal = [&](const std::string& key) -> std::string {
    return error_of([&] { const LocalGateway gateway(peers.keys(1, key + ", " + receiver_keys())); })
        .value()
        .what();
  };
  EXPECT_THAT(refusal("'listen': '0.0.0.0:" + std::to_string(peers.port(1).number()) + "'"),
              HasSubstr("secret"));
  EXPECT_THAT(refusal("'secret_file': '" + folder.path("absent") + "'"), HasSubstr(folder.path("absent")));
}

}  // namespace
}  // namespace troupe::test
