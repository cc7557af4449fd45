// Converts control messages to and from the JSON text in which they travel: notices on channels, the messages
// that set up a job or a connection, and those between a gateway and its clients. Bulk data is never JSON.
//
// The text may come from an untrusted peer. Each `decode` function throws ErrorCode::protocol if it is
// malformed.
#pragma once

#include <string>
#include <string_view>

#include "messages/gateway.hpp"
#include "messages/notice.hpp"
#include "messages/setup.hpp"

namespace troupe {

std::string encode(const Notice& notice);
std::string encode(const SetupMessage& message);
std::string encode(const Invitation& invitation);
std::string encode_control_message(const gateway::ControlMessage& word);

/// Throws ErrorCode::mismatch for a request from a client with another protocol version.
gateway::ControlMessage decode_control_message(std::string_view text);
Notice decode_notice(std::string_view text);
SetupMessage decode_setup(std::string_view text);
Invitation decode_invitation(std::string_view text);

}  // namespace troupe
