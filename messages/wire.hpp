// Control messages as JSON text. Decoding throws a protocol error for anything malformed.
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

gateway::ControlMessage decode_control_message(std::string_view text);
Notice decode_notice(std::string_view text);
SetupMessage decode_setup(std::string_view text);
Invitation decode_invitation(std::string_view text);

}  // namespace troupe
