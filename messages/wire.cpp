#include "messages/wire.hpp"

#include <fmt/core.h>

#include <type_traits>

#include "messages/json_fields.hpp"

namespace troupe {

using Json = nlohmann::json;

// The macro uses each field's name as its JSON key, so renaming a field changes the protocol. Types whose
// keys differ from their fields' names are converted by hand.
void to_json(Json& json, const Signature& s) {
  json = {{"call", s.call}, {"count", s.count},     {"root", s.root_or_tag},
          {"plan", s.plan}, {"collective", s.kind}, {"type", s.type},
          {"op", s.op},     {"tiling", s.tiling},   {"label", s.label}};
}
void from_json(const Json& json, Signature& s) {
  read_field(json, "call", s.call);
  read_field(json, "count", s.count);
  read_field(json, "root", s.root_or_tag);
  read_field(json, "plan", s.plan);
  read_field(json, "collective", s.kind);
  read_field(json, "type", s.type);
  read_field(json, "op", s.op);
  read_field(json, "tiling", s.tiling);
  read_field(json, "label", s.label);
}
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fault, code, what, culprits)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallProbe, call)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BlockedBy, by, idle, last)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ConfirmCall, call)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Goodbye, last)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WindowExposed, window, bytes, direct, region)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WindowAttached, window, direct)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WindowWithdrawn, window)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FlushNote, owner, generation, kind, serial, dead_lettered, dropped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FlushNotes, notes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Heartbeat, blocked_by, active, replacement_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ShrinkDecision, survivors, finished, flags)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AgreementId, series, number)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LeaderPromise, finished, proposer, accepted, flags, agreement)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Propose, decision, agreement)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Decide, decision, agreement)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Departed, ranks, agreement)
void to_json(Json& json, const Prepare& notice) { json["agreement"] = notice.agreement; }
void from_json(const Json& json, Prepare& notice) { read_field(json, "agreement", notice.agreement); }
void to_json(Json& json, const Accepted& notice) { json["agreement"] = notice.agreement; }
void from_json(const Json& json, Accepted& notice) { read_field(json, "agreement", notice.agreement); }
void to_json(Json& json, const Abandon& notice) { json["agreement"] = notice.agreement; }
void from_json(const Json& json, Abandon& notice) { read_field(json, "agreement", notice.agreement); }
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Arrivals, call, entered, absent)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Wait, kind, peer, tag, call)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CommunicatorWaits, id, first_member, size, departed, waits)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WaitReport, rank, version, communicators)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LiveJob, job, ranks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hello, rank, size, strict, time_left, transports, machine, host, cpus,
                                   cpu_quota, cpu_quota_group, numa_node, selection, members_before_grow,
                                   live_jobs, process)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SharedJob, job, rank, communicator)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Welcome, token, spans_hosts, rank, size, shared)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InterfaceInfo, name, ip, prefix, megabits)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PeerAddress, local_name, port, ips, transports, presence, interfaces,
                                   restricted, transports_with_device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RosterEntry, address, host, crowded, rationed, numa_node, process)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Roster, ranks, transports, selection, round_trip, job, shared_ranks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChannelKey, communicator, local_rank, peer_rank, local_tag, peer_tag)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Geometry, send_depth, receive_depth, slot_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChannelRequest, key, geometry, job_rank, transport)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StreamRequest, job_rank, connection, peer_connection, path, index)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StreamReply, verdict, connection)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChannelReply, verdict)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RdmaChannel, inbox, insists)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RdmaAddress, index, gid, kind, prefix)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RdmaPort, device, number, active, addresses, partitions, lid, manager_lid,
                                   needs_gid, megabits, mtu, numa_node)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PortOffer, ports, share, numa_node)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RdmaEndpoint, device, port, gid_index, gid, kind, lid, needs_gid,
                                   partition_index)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RemoteAddress, address, key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(QueuePairInfo, number, first_packet, trial_buffer)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PortsOffered, offer, rank, tie_breaker)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PairRequested, stream, leader, follower, mtu, info)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PairAccepted, stream, info)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PairConfirmed, stream)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PairClosed, stream, cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SearchFailed, cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RegionKey, device, key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RegionOffered, region, address, keys)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RegionWithdrawn, region)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RegionReleased, region)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Invitation, local_name, hosts, port, key)

namespace gateway {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, kind, text, pool_bytes, prefetch, process, producer, committed,
                                   admitted, reconnects, ended, role, subject, from_transaction, from_time,
                                   protocol)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TextReply, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Admission, largest_message, sequence)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(QueueName, id, name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProducerLost, text, overdue)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NewPool, pool, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PoolGone, pool)
}  // namespace gateway

namespace {

std::string dump(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

// A variant is encoded as the array [index of the alternative, its fields].
template <class Variant>
std::string encode_variant(const Variant& variant) {
  const auto fields = []<class T>(const T& alternative) {
    if constexpr (std::is_empty_v<T>) {
      return Json();
    } else {
      return Json(alternative);
    }
  };
  return dump(Json::array({variant.index(), std::visit(fields, variant)}));
}

template <class Variant, std::size_t Index = 0>
Variant read_variant(const Json& json) {
  if constexpr (Index == std::variant_size_v<Variant>) {
    throw Error(ErrorCode::protocol, "a control message is of no known kind");
  } else {
    using T = std::variant_alternative_t<Index, Variant>;
    if (json.at(0) != Index) return read_variant<Variant, Index + 1>(json);
    if constexpr (std::is_empty_v<T>) {
      return T{};
    } else {
      return json.at(1).get<T>();
    }
  }
}

// Check the version first, because another release's request may have different fields.
gateway::ControlMessage read_word(const Json& json) {
  if (const Json& fields = json.at(1); fields.contains("protocol")) {
    int version = 0;
    read_field(fields, "protocol", version);
    if (version != protocol_version) throw protocol_mismatch("this program", version, "the gateway");
  }
  return read_variant<gateway::ControlMessage>(json);
}

template <class Read>
auto decode(std::string_view text, Read read) {
  try {
    return read(Json::parse(text));
  } catch (const Json::exception& error) {
    throw Error(ErrorCode::protocol, fmt::format("a control message is malformed ({})", error.what()));
  }
}

}  // namespace

Error protocol_mismatch(std::string_view peer, std::int64_t peer_version, std::string_view self) {
  return {ErrorCode::mismatch,
          fmt::format("{} speaks version {} of Troupe's protocol, and {} version {}. Install "
                      "the same release everywhere",
                      peer, peer_version, self, protocol_version)};
}

std::string encode(const Notice& notice) { return encode_variant(notice); }
std::string encode(const SetupMessage& message) { return encode_variant(message); }
std::string encode(const RdmaMessage& message) { return encode_variant(message); }
std::string encode(const Invitation& invitation) { return dump(invitation); }
std::string encode_control_message(const gateway::ControlMessage& word) { return encode_variant(word); }

gateway::ControlMessage decode_control_message(std::string_view text) { return decode(text, read_word); }
Notice decode_notice(std::string_view text) { return decode(text, read_variant<Notice>); }
SetupMessage decode_setup(std::string_view text) { return decode(text, read_variant<SetupMessage>); }
RdmaMessage decode_rdma(std::string_view text) { return decode(text, read_variant<RdmaMessage>); }
Invitation decode_invitation(std::string_view text) {
  Invitation invitation = decode(text, [](const Json& json) { return json.get<Invitation>(); });
  if (invitation.key.empty() || invitation.local_name.empty()) {
    throw Error(ErrorCode::protocol, "an invitation has no key, or names no root");
  }
  return invitation;
}

}  // namespace troupe
