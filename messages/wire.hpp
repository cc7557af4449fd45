// Converts control messages to and from the JSON text in which they travel between processes. Bulk data is
// never JSON. There are five families:
// - Notice: heartbeats, errors and the like, on an open connection between two ranks or two gateways.
// - SetupMessage: joining a job, or opening a connection.
// - RdmaMessage: adding RDMA queue pairs to a connection.
// - Invitation: the address and key of a job's rendezvous server.
// - gateway::ControlMessage: between a gateway (a message broker) and its clients.
//
// The text may come from an untrusted peer. Each `decode` function throws an Error with ErrorCode::protocol
// if it is malformed.
#pragma once

#include <string>
#include <string_view>

#include "messages/gateway.hpp"
#include "messages/notice.hpp"
#include "messages/rdma.hpp"
#include "messages/setup.hpp"

namespace troupe {

std::string encode(const Notice& notice);
std::string encode(const SetupMessage& message);
std::string encode(const RdmaMessage& message);
std::string encode(const Invitation& invitation);
std::string encode_control_message(const gateway::ControlMessage& word);

/// Throws ErrorCode::mismatch for a request from a client with another protocol version.
gateway::ControlMessage decode_control_message(std::string_view text);
Notice decode_notice(std::string_view text);
SetupMessage decode_setup(std::string_view text);
RdmaMessage decode_rdma(std::string_view text);
Invitation decode_invitation(std::string_view text);

}  // namespace troupe
