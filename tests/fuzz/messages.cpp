// Fuzzes the decoders of control messages. An input's first letter picks the decoder.
#include <utility>
#include <variant>

#include "messages/wire.hpp"
#include "platform/settings/selection_config.hpp"
#include "tests/fuzz/target.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe::fuzz {
namespace {

template <class Message>
void pass_on(std::string_view text, Message (*decode)(std::string_view),
             std::string (*encode)(const Message&)) {
  const std::string passed = encode(decode(text));
  try {
    require(encode(decode(passed)) == passed, "a message means the same once it is passed on");
  } catch (const Error& error) {
    require(false, error.what());
  }
}

// Also queries the decoded topology, as a rank does when it joins.
void read_selection_config(std::string_view text) {
  pass_on(text, decode_selection_config, encode);
  const std::optional<Topology> topology = decode_selection_config(text).topology;
  if (!topology) return;
  const int last = topology->ranks() - 1;
  require(topology->hosts() <= topology->ranks() && !topology->shape().empty(), "each host has a rank");
  require(topology->meeting_level(0, last) < std::ssize(topology->levels), "any two ranks meet");
  require(topology->subset({last}).ranks() == 1, "a rank can split off");
}

// A request from another release is well-formed, and is refused with a different error code.
void read_control_message(std::string_view text) {
  try {
    pass_on(text, decode_control_message, encode_control_message);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::mismatch) throw;
    require(std::string_view(error.what()).starts_with("this program speaks version"),
            "only another version is a mismatch");
  }
}

void read_message(std::string_view input) {
  if (input.empty()) return;
  const std::string_view text = input.substr(1);
  switch (input.front()) {
    case 'n': pass_on(text, decode_notice, encode); break;
    case 's': pass_on(text, decode_setup, encode); break;
    case 'r': pass_on(text, decode_rdma, encode); break;
    case 'w': read_control_message(text); break;
    case 'i': pass_on(text, decode_invitation, encode); break;
    case 'p': read_selection_config(text); break;
    default: break;
  }
}

template <class... Kinds>
void add_each_kind(std::vector<std::string>& seeds, char letter,
                   std::string (*encode)(const std::variant<Kinds...>&)) {
  (seeds.push_back(letter + encode(Kinds{})), ...);
}

}  // namespace

Target messages() {
  SelectionConfig selection;
  selection.platform = load_platform("Ascend910B");
  selection.topology = Topology::of_shape("2x2x2");
  selection.tuning.emplace_back();
  Roster roster;
  roster.ranks.emplace_back().address.ips = {"127.0.0.1"};
  std::vector<std::string> seeds{
      'p' + encode(selection),
      's' + encode(SetupMessage(roster)),
      'i' + encode(Invitation{.local_name = "root", .hosts = {"127.0.0.1"}, .port = 7, .key = "key"}),
      'n' + encode(Notice(Fault{ErrorCode::peer_lost, "rank 2 died", {2}})),
      'n' + encode(Notice(Decide{{{0, 1, 3}, 41}})),
      'n' + encode(Notice(Heartbeat{"queue \"in\" waits for a producer", true, 10'000})),
      'n' + encode(Notice(FlushNotes{{{7, 2, FlushNote::settled, 9, 1, 3}}})),
      'w' + encode_control_message(gateway::Request{.kind = gateway::Request::Kind::produce,
                                                    .text = "in",
                                                    .pool_bytes = 4096,
                                                    .process = UINT64_MAX,
                                                    .producer = 7,
                                                    .committed = 3,
                                                    .admitted = 5,
                                                    .reconnects = true})};
  add_each_kind(seeds, 'n', static_cast<std::string (*)(const Notice&)>(encode));
  add_each_kind(seeds, 's', static_cast<std::string (*)(const SetupMessage&)>(encode));
  add_each_kind(seeds, 'r', static_cast<std::string (*)(const RdmaMessage&)>(encode));
  add_each_kind(seeds, 'w', encode_control_message);
  seeds.emplace_back(R"(w[1,{"protocol":0}])");
  return {seeds, read_message, ErrorCode::protocol};
}

}  // namespace troupe::fuzz
