#include <troupe/communicator.hpp>
#include <troupe/detail/transports.hpp>

#include "platform/machine/host_info.hpp"
#include "platform/machine/platform.hpp"
#include "platform/os/log.hpp"
#include "transport/registry.hpp"
#include "transport/settings.hpp"
#include "transport/sockets/interfaces.hpp"
#include "transport/verbs/port_choice.hpp"
#include "transport/verbs/port_table.hpp"

namespace troupe {

extern const Transport verbs_transport;

}  // namespace troupe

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

// Empty if the settings allow the transport.
std::string why_left_out(const Transport& transport, const Settings& settings) {
  if (settings.allows(transport.name)) return {};
  const bool is_ruled_out = settings.encryption == Encryption::required && transport.bypasses_encryption();
  return is_ruled_out ? "TROUPE_ENCRYPTION=required rules it out" : "TROUPE_TRANSPORT leaves it out";
}

// A host with a broken device is when the rest of the report matters most, so a failure is only a warning.
std::vector<RdmaPort> readable_ports() {
  try {
    return verbs::read_host_ports();
  } catch (const Error& error) {
    log(LogLevel::warn, error.what());
    return {};
  }
}

}  // namespace

std::vector<TransportStatus> probe_transports() {
  const Settings settings = read_settings({});
  std::vector<TransportStatus> statuses;
  for (const Transport* transport : registered_transports()) {
    if (transport->is_standalone()) continue;
    const std::string name(transport->name);
    const std::string why_not = why_left_out(*transport, settings);
    statuses.push_back({name, why_not.empty() ? try_transport(name) : why_not});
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

std::vector<RdmaPortStatus> rdma_ports() {
  const Settings settings = read_settings({});
  const std::vector<RdmaPort> ports = readable_ports();
  const std::vector<verbs::PortUse> uses =
      verbs::explain_ports(ports, verbs::read_verbs_settings(settings), numa_node_of(read_host_info().cpus));
  const std::string why_not = why_left_out(verbs_transport, settings);
  std::vector<RdmaPortStatus> statuses;
  for (std::size_t index = 0; index < ports.size(); ++index) {
    const RdmaPort& port = ports[index];
    const verbs::PortUse& use = uses[index];
    RdmaPortStatus status{.name = verbs::port_name(port),
                          .active = port.active,
                          .megabits = port.megabits,
                          .mtu = port.mtu,
                          .numa_node = port.numa_node,
                          .chosen = use.chosen && why_not.empty(),
                          .reason = why_not.empty() ? use.reason : why_not};
    if (use.address) {
      status.fabric = verbs::name_of(use.address->kind);
      status.address = verbs::describe(use.address->gid);
      status.gid_index = use.address->index;
    }
    statuses.push_back(std::move(status));
  }
  return statuses;
}

void check_settings() { read_settings({}); }

std::vector<std::string> transport_variables() { return transport_variable_names(); }

}  // namespace troupe::detail
