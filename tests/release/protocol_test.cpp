// Meeting a process of another release. The test plays that process, with the bytes that must never change.
#include "messages/protocol.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "messages/survey.hpp"
#include "messages/wire.hpp"
#include "platform/local_socket.hpp"
#include "platform/storage/record.hpp"
#include "tests/mmio/region_file.hpp"
#include "tests/support/processes.hpp"
#include "transport/clients/conversation.hpp"
#include "transport/clients/publication.hpp"
#include "transport/mmio/desk.hpp"
#include "transport/shm/ring.hpp"

namespace troupe::test {
namespace {

using testing::HasSubstr;

constexpr char other_version = 99;

std::string complaint(std::string_view peer, std::string_view self) {
  return fmt::format("{} speaks version 99 of Troupe's protocol, and {} version {}. Install the same release",
                     peer, self, protocol_version);
}

void tell(const Descriptor& socket, const std::string& bytes) {
  EXPECT_EQ(send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
}

std::string hear_to_the_end(const Descriptor& socket) {
  std::string heard;
  EXPECT_TRUE(eventually([&] {
    std::array<char, 4096> piece{};
    const ssize_t count = recv(socket.get(), piece.data(), piece.size(), MSG_DONTWAIT);
    heard.append(piece.data(), std::max<ssize_t>(count, 0));
    return count == 0;
  }));
  return heard;
}

std::string opening() { return std::string("TROUPE") + other_version + std::string(33, '\0'); }

std::string address_of_root(const std::string& root) { return '\0' + root.substr(1); }

TEST(AnotherRelease, AtTheRootFailsTheJoinAtOnce) {
  const std::string root = unique_root();
  const Descriptor listener(socket(AF_UNIX, SOCK_STREAM, 0));
  sockaddr_un name{AF_UNIX, {}};
  const auto length =
      offsetof(sockaddr_un, sun_path) + address_of_root(root).copy(name.sun_path, root.size());
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&name), length), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  Process rank([&] {
    become_rank(1, 2, root);
    EXPECT_TRUE(fails([] { Communicator::from_env(); }, ErrorCode::mismatch,
                      complaint("the local socket", "this one")));
  });
  const Descriptor caller(accept(listener.get(), nullptr, nullptr));
  tell(caller, opening());
  EXPECT_TRUE(rank.passed());
}

TEST(AnotherRelease, IsToldThisVersionAndLeavesTheRootAtWork) {
  const std::string root = unique_root();
  const auto play = [&](int rank) {
    become_rank(rank, 2, root);
    Communicator world = Communicator::from_env({.timeout = patience});
    expect_working(world);
    world.close();
  };
  Process first([&] {
    testing::internal::CaptureStderr();
    play(0);
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(complaint("", "this one")));
  });
  LocalCall call;
  ASSERT_TRUE(eventually([&] { return (call = connect_locally(address_of_root(root))).error_number == 0; }));
  tell(call.socket, opening());
  const std::string heard = hear_to_the_end(call.socket);
  EXPECT_EQ(heard.size(), opening().size());
  EXPECT_EQ(heard.substr(0, 8), std::string("TROUPE") + static_cast<char>(protocol_version) + '\0');
  EXPECT_TRUE(Process([&] { play(1); }).passed());
  EXPECT_TRUE(first.passed());
}

TEST(AnotherRelease, IsRefusedByAGatewayWhateverElseItsRequestHolds) {
  const std::string name = unique_root().substr(1);
  const GatewayServer server = GatewayServer::from_text(R"({"name": ")" + name + R"("})");
  const LocalCall call = connect_locally(gateway::address_of(name));
  const std::string request = R"([1,{"novelty":true,"protocol":99}])";
  tell(call.socket, static_cast<char>(request.size()) + std::string(3, '\0') + request);
  EXPECT_EQ(hear_to_the_end(call.socket).substr(4), R"([0,{"code":1,"culprits":[],"what":")" +
                                                        complaint("this program", "the gateway") +
                                                        R"( everywhere"}])");
}

TEST(AnotherRelease, IsNamedInAnMmioRegion) {
  const RegionFile file(1 << 18);
  mmio::Region our_region(file.path(), 0, 2);
  mmio::Region their_region(file.path(), 1, 2);
  mmio::Desk ours(our_region, never);
  mmio::Desk theirs(their_region, never);
  their_region.store(mmio::Layout::desk(1), other_version);
  ASSERT_TRUE(eventually([&] {
    theirs.beat();
    ours.beat();
    return ours.came(1);
  }));
  EXPECT_TRUE(fails([&] { ours.compare(1); }, ErrorCode::mismatch, complaint("rank 1", "rank 0"), {{0, 1}}));
}

TEST(AnotherRelease, ShowsInASurvey) {
  EXPECT_TRUE(is_of_another_release(R"({"protocol": 99, "novelty": true})"));
  EXPECT_THAT(encode(Survey()), HasSubstr(fmt::format("\"protocol\":{}", protocol_version)));
  EXPECT_FALSE(is_of_another_release(encode(Survey())));
  EXPECT_FALSE(is_of_another_release(""));
}

template <class... Kinds, class Encode>
std::string each_kind(std::type_identity<std::variant<Kinds...>> /*variant*/, Encode encode_one) {
  return ((encode_one(std::variant<Kinds...>(Kinds{})) + '\n') + ...);
}

// Not all of the protocol, but the part that is easiest to change unawares.
TEST(Protocol, ChangesOnlyWithItsVersion) {
  const auto encode_any = [](const auto& message) { return encode(message); };
  const Geometry geometry{3, 5, 1000};
  const mmio::Layout region(1 << 20, 3);
  const std::string now =
      each_kind(std::type_identity<SetupMessage>(), encode_any) +
      each_kind(std::type_identity<Notice>(), encode_any) +
      each_kind(std::type_identity<gateway::Word>(), encode_word) +
      fmt::format("frame {} {} {}\n", sizeof(FrameHeader), offsetof(FrameHeader, kind),
                  static_cast<int>(FrameKind::last)) +
      fmt::format("shm {} {} {}\n", offsetof(shm::SlotHead, ready), shm::buffers_offset(geometry),
                  shm::rings_bytes(geometry)) +
      fmt::format("mmio {} {}\n", region.ring(2, 1), region.slot_bytes()) +
      fmt::format("gateway {} {} {} {}\n", gateway::board_bytes, sizeof(storage::RecordHeader),
                  sizeof(gateway::Freed), sizeof(gateway::Ack));
  std::ostringstream recorded;
  recorded << std::ifstream(fmt::format(PROTOCOL_FOLDER "/protocol-{}.txt", protocol_version)).rdbuf();
  EXPECT_TRUE(recorded.str() == now) << "Raise protocol_version, and replace the old record with this:\n"
                                     << now;
}

}  // namespace
}  // namespace troupe::test
