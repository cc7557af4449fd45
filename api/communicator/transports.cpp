#include <troupe/communicator.hpp>
#include <troupe/detail/transports.hpp>

#include "transport/registry.hpp"
#include "transport/settings.hpp"
#include "transport/sockets/interfaces.hpp"

namespace troupe::detail {
namespace {

// Two ranks really use the transport, so the answer also holds in a container or a sandbox. Their join runs
// the transport's own probe, whose error is then the one returned.
std::string try_transport(const std::string& name) {
  try {
    std::vector<Communicator> pair = Communicator::in_process(2, {.timeout = Seconds(5), .transport = name});
    when_all(pair[0].barrier(), pair[1].barrier()).get();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

std::vector<TransportStatus> probe_transports() {
  const Settings settings = read_settings({});
  std::vector<TransportStatus> statuses;
  for (const Transport* transport : registered_transports()) {
    if (transport->is_standalone()) continue;
    const std::string name(transport->name);
    const bool is_ruled_out = settings.encryption == Encryption::required && transport->bypasses_encryption();
    const char* const why_not =
        is_ruled_out ? "TROUPE_ENCRYPTION=required rules it out" : "TROUPE_TRANSPORT leaves it out";
    statuses.push_back({name, settings.allows(name) ? try_transport(name) : why_not});
  }
  return statuses;
}

std::vector<InterfaceStatus> offered_interfaces() {
  const Settings settings = read_settings({});
  PeerAddress address;
  try {
    describe_interfaces(address, settings);
  } catch (const Error& error) {
    throw Error(error.code(), std::string("this process ") + error.what());
  }
  std::vector<InterfaceStatus> statuses;
  for (const InterfaceInfo& each : address.interfaces) {
    auto status = std::ranges::find(statuses, each.name, &InterfaceStatus::name);
    if (status == statuses.end()) status = statuses.insert(status, {each.name, {}, each.megabits});
    status->addresses.push_back(each.ip + "/" + std::to_string(each.prefix));
  }
  return statuses;
}

void check_settings() { read_settings({}); }

std::vector<std::string> transport_variables() { return transport_variable_names(); }

}  // namespace troupe::detail
