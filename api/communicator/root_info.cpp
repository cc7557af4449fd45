// `RootInfo`: the address and the key by which ranks without a launcher find each other, as one line of text.
#include <troupe/error.hpp>
#include <troupe/root_info.hpp>

#include "messages/wire.hpp"
#include "transport/join.hpp"
#include "transport/sockets/interfaces.hpp"

namespace troupe {

RootInfo RootInfo::create(std::string_view host, const JoinOptions& options) {
  std::vector<std::string> hosts = host.empty() ? external_addresses() : std::vector{std::string(host)};
  return RootInfo(encode(invite(std::move(hosts), apply_settings(options))));
}

RootInfo RootInfo::from_text(std::string_view text) {
  try {
    return RootInfo(encode(decode_invitation(text)));
  } catch (const Error&) {
    throw Error(ErrorCode::invalid_argument,
                "from_text: text is not what RootInfo::text gave, or was cut short");
  }
}

}  // namespace troupe
