#include "messages/wire.hpp"

#include <fmt/core.h>

#include <type_traits>

#include "messages/json_fields.hpp"

namespace troupe {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Signature, call, count, root, plan, collective, type, op, tiling, label)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fault, code, what, culprits)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probe, call)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HeldUp, by, idle, last)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Settle, call)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Goodbye, last)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Exposed, window, bytes, direct, address, key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Attached, window, direct)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Withdrawn, window)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mark, arrivals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FlushNote, owner, generation, kind, serial, dead_lettered, dropped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FlushNotes, notes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Pulse, blocked_by, active, replacement_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Accord, survivors, finished)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Enlist, finished, proposer, accepted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Propose, accord)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Decide, accord)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Departed, ranks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hello, rank, size, strict, patience, transports, machine, host, cpus,
                                   cpu_quota, cpu_quota_group, numa_node, policy, veterans)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Welcome, token, spans_hosts, rank, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Address, local_name, port, ips, transports, presence)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Participant, address, host, crowded, rationed, numa_node)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Roster, ranks, transports, policy)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChannelKey, communicator, local_rank, peer_rank, local_tag, peer_tag)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Geometry, send_depth, receive_depth, slot_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChannelRequest, key, geometry, job_rank)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChannelReply, verdict)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StreamPosition, frames, notices)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reopening, request, attempt, position)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VerbsEnd, geometry, gid, kind, lid, needs_gid, queue_pair, first_packet,
                                   mtu, largest_message, reads, inbox, inbox_key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Invitation, local_name, hosts, port, key)

namespace gateway {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, kind, text, pool_bytes, prefetch, process, producer, committed,
                                   admitted, reconnects, ended, protocol)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Answer, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Admission, largest_message, sequence)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(QueueName, id, name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProducerLost, text, overdue)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NewPool, pool, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PoolGone, pool)
}  // namespace gateway

namespace {

std::string dump(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

// A variant is [index, fields].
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

// The version comes first, since another release's request may have other fields.
gateway::Word read_word(const Json& json) {
  if (const Json& fields = json.at(1); fields.contains("protocol")) {
    int version = 0;
    read_field(fields, "protocol", version);
    if (version != protocol_version) throw protocol_mismatch("this program", version, "the gateway");
  }
  return read_variant<gateway::Word>(json);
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
std::string encode(const Invitation& invitation) { return dump(invitation); }
std::string encode_word(const gateway::Word& word) { return encode_variant(word); }

gateway::Word decode_word(std::string_view text) { return decode(text, read_word); }
Notice decode_notice(std::string_view text) { return decode(text, read_variant<Notice>); }
SetupMessage decode_setup(std::string_view text) { return decode(text, read_variant<SetupMessage>); }
Invitation decode_invitation(std::string_view text) {
  Invitation invitation = decode(text, [](const Json& json) { return json.get<Invitation>(); });
  if (invitation.key.empty() || invitation.local_name.empty()) {
    throw Error(ErrorCode::protocol, "an invitation has no key, or names no root");
  }
  return invitation;
}

}  // namespace troupe
