// Formats this host's jobs and gateways as JSON, for `troupe status --json`.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/status/host_status.hpp"

namespace troupe::cli {
namespace {

using OrderedJson = nlohmann::ordered_json;

OrderedJson pid_of(int pid) { return pid == 0 ? OrderedJson() : OrderedJson(pid); }

OrderedJson json_of(const MemberStatus& member) {
  OrderedJson calls = OrderedJson::array();
  for (const CallStatus& call : member.calls)
    calls.push_back({{"call", call.call}, {"seconds", call.seconds}, {"waits_for", call.waits_for}});
  return {{"rank", member.rank},           {"state", member.state},           {"error", member.error},
          {"last_call", member.last_call}, {"unfinished", member.unfinished}, {"calls", calls}};
}

OrderedJson json_of(const CommunicatorStatus& members) {
  OrderedJson ranks = OrderedJson::array();
  for (const auto& [rank, member] : members) ranks.push_back(json_of(*member));
  const MemberStatus& first = *members.begin()->second;
  return {{"id", fmt::format("{:x}", first.communicator >> 32)},
          {"name", first.name.empty() ? OrderedJson() : OrderedJson(first.name)},
          {"kind", first.kind},
          {"members", first.members},
          {"ranks", ranks}};
}

OrderedJson json_of(int rank, const PathStatus& path) {
  return {{"rank", rank},
          {"peer", path.peer},
          {"transport", path.transport},
          {"interface", path.interface},
          {"local_address", path.local_ip},
          {"remote_address", path.remote_ip},
          {"state", path.state},
          {"mtu", path.mtu > 0 ? OrderedJson(path.mtu) : OrderedJson()},
          {"streams", path.streams},
          {"encrypted", path.encrypted},
          {"bytes_per_second", path.rate > 0 ? OrderedJson(path.rate) : OrderedJson()},
          {"round_trip_seconds", path.round_trip > 0 ? OrderedJson(path.round_trip) : OrderedJson()}};
}

OrderedJson json_of(const Deadlock& deadlock) {
  OrderedJson cycle = OrderedJson::array();
  for (const auto& [rank, calls] : deadlock.cycle) cycle.push_back({{"rank", rank}, {"calls", calls}});
  return {{"cycle", cycle}, {"held_up", deadlock.held_up}};
}

OrderedJson json_of(const JobStatus& job) {
  OrderedJson json{{"id", fmt::format("{:08x}", job.id)},
                   {"program", job.program},
                   {"size", job.size},
                   {"ranks", OrderedJson::array()},
                   {"communicators", OrderedJson::array()},
                   {"holdups", OrderedJson::array()},
                   {"links", OrderedJson::array()},
                   {"deadlocks", OrderedJson::array()}};
  for (const auto& [number, rank] : job.ranks)
    json["ranks"].push_back(
        {{"rank", number}, {"pid", pid_of(rank.pid)}, {"presence", name_of(rank.presence)}});
  for (const CommunicatorStatus& members : communicators_of(job))
    json["communicators"].push_back(json_of(members));
  for (const auto& [blocker, waiting] : wait_chains_of(job))
    json["holdups"].push_back(
        {{"by", blocker ? OrderedJson(*blocker) : OrderedJson()}, {"waiting", waiting}});
  for (const auto& [number, rank] : job.ranks) {
    for (const PathStatus& path : rank.paths) json["links"].push_back(json_of(number, path));
  }
  for (const Deadlock& deadlock : deadlocks_of(job)) json["deadlocks"].push_back(json_of(deadlock));
  return json;
}

}  // namespace

std::string as_json(const HostStatus& host, bool one_line) {
  OrderedJson json{{"jobs", OrderedJson::array()}, {"gateways", OrderedJson::array()}};
  for (const JobStatus& job : host.jobs) json["jobs"].push_back(json_of(job));
  for (const auto& [name, pid] : host.gateways)
    json["gateways"].push_back({{"name", name}, {"pid", pid_of(pid)}});
  return json.dump(one_line ? -1 : 2, ' ', true, OrderedJson::error_handler_t::replace);
}

}  // namespace troupe::cli
