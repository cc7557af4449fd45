// Which transport's costs and tuning entries a job takes on, given the devices that its ranks have.
#include <gmock/gmock.h>

#include "algorithms/communicator_info.hpp"
#include "messages/wire.hpp"
#include "transport/registry.hpp"

namespace troupe {
namespace {

using Names = std::vector<std::string>;
using testing::ElementsAre;
using testing::IsEmpty;

// The roster goes through its wire format, since that is how all ranks but the first get it.
CommunicatorInfo job(std::string_view shape, const Names& allowed, int ranks_with_port) {
  const Topology topology = Topology::of_shape(shape);
  Roster roster{std::vector<RosterEntry>(topology.ranks()), allowed};
  for (int rank = 0; rank < ranks_with_port; ++rank)
    roster.ranks[rank].address.transports_with_device = {"verbs"};
  const TransportCosts costs = job_costs(std::get<Roster>(decode_setup(encode(SetupMessage(roster)))));
  return {.topology = topology,
          .platform =
              load_platform("host", "name=Mine,network_overhead=7us,rdma_overhead=1us,copy_bandwidth=1GB/s"),
          .shares_memory = costs.shares_memory,
          .network = costs.network};
}

Names defaults() { return {"shm", "verbs", "tcp"}; }

LinkCost between_hosts(const CommunicatorInfo& info) {
  return info.link_cost(info.topology.host_level() + 1);
}

TEST(JobCosts, AreThoseOfRdmaIfEveryRankHasAPort) {
  const CommunicatorInfo info = job("2x2", defaults(), 4);
  EXPECT_EQ(info.tuning_key(), "Mine, shape 2x2, shm+rdma");
  EXPECT_EQ(between_hosts(info).work_per_byte, 0);
  EXPECT_DOUBLE_EQ(between_hosts(info).overhead, 1e-6);
}

TEST(JobCosts, AreThoseOfTcpIfAnyRankHasNone) {
  for (const int ranks_with_port : {0, 3}) {
    const CommunicatorInfo info = job("2x2", defaults(), ranks_with_port);
    EXPECT_EQ(info.tuning_key(), "Mine, shape 2x2, shm");
    EXPECT_DOUBLE_EQ(between_hosts(info).work_per_byte, 3e-9);
    EXPECT_DOUBLE_EQ(between_hosts(info).overhead, 7e-6);
  }
}

TEST(JobCosts, FollowTheAllowedTransportsAndTheirOrder) {
  EXPECT_EQ(job("2x2", {"shm", "tcp"}, 4).tuning_key(), "Mine, shape 2x2, shm");
  EXPECT_EQ(job("2x2", {"tcp", "verbs"}, 4).tuning_key(), "Mine, shape 2x2, tcp");
  EXPECT_EQ(job("2x2", {"verbs", "tcp"}, 4).tuning_key(), "Mine, shape 2x2, rdma");
  EXPECT_EQ(job("2x2", {"verbs", "tcp"}, 3).tuning_key(), "Mine, shape 2x2, tcp");
  EXPECT_EQ(job("2x2", {"verbs", "shm", "tcp"}, 0).tuning_key(), "Mine, shape 2x2, shm");
}

TEST(JobCosts, OnOneHostDependOnPortsOnlyWithoutSharedMemory) {
  EXPECT_EQ(job("1x4", defaults(), 4).tuning_key(), "Mine, shape 1x4, shm");
  EXPECT_EQ(job("1x4", defaults(), 4).link_cost(0).overhead, job("1x4", defaults(), 0).link_cost(0).overhead);
  EXPECT_EQ(job("1x4", {"verbs"}, 4).tuning_key(), "Mine, shape 1x4, rdma");
  EXPECT_DOUBLE_EQ(job("1x4", {"verbs"}, 4).link_cost(0).overhead, 1e-6);
}

constexpr Transport memory{
    .name = "memory", .costs = {.shares_memory = true}, .over_socket = {.socket = SocketKind::local}};
constexpr Transport plain{.name = "plain"};
constexpr Transport present{
    .name = "present", .probe = [](const Settings&) {}, .over_socket = {.needs_device = true}};
constexpr Transport absent{.name = "absent",
                           .probe = [](const Settings&) { throw Error(ErrorCode::system, "no device"); },
                           .over_socket = {.needs_device = true}};
constexpr Transport forbidden{
    .name = "forbidden",
    .probe = [](const Settings&) { ADD_FAILURE() << "a device was opened needlessly"; },
    .over_socket = {.needs_device = true}};

Names devices_of(const std::vector<const Transport*>& allowed, bool spans_hosts) {
  return find_devices(allowed, Settings(), spans_hosts);
}

TEST(FindDevices, NamesTheTransportsWhoseProbePasses) {
  EXPECT_THAT(devices_of({&memory, &absent, &present, &plain}, true), ElementsAre("present"));
  EXPECT_THAT(devices_of({&present, &memory}, false), ElementsAre("present"));
}

TEST(FindDevices, OpensNoDeviceThatTheJobWouldNotUse) {
  EXPECT_THAT(devices_of({&memory, &forbidden, &plain}, false), IsEmpty());
  EXPECT_THAT(devices_of({&memory, &plain, &forbidden}, true), IsEmpty());
}

}  // namespace
}  // namespace troupe
