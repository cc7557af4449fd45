// `troupe info`: prints the figures that describe this machine or a chip, whether each transport works, and
// the network interfaces and RDMA ports that a job would use.
#include <fmt/format.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <troupe/detail/transports.hpp>

#include "cli/machine_options.hpp"
#include "cli/output.hpp"
#include "cli/text.hpp"

namespace troupe::cli {
namespace {

struct InfoRequest {
  MachineOptions machine;
  bool json = false;
};

template <class T>
nlohmann::ordered_json null_unless(bool is_known, const T& value) {
  return is_known ? nlohmann::ordered_json(value) : nlohmann::ordered_json();
}

nlohmann::ordered_json port_as_json(const detail::RdmaPortStatus& port) {
  const bool has_address = port.gid_index >= 0;
  return {{"name", port.name},
          {"active", port.active},
          {"fabric", null_unless(has_address, port.fabric)},
          {"megabits", null_unless(port.megabits > 0, port.megabits)},
          {"mtu", port.mtu},
          {"numa_node", null_unless(port.numa_node >= 0, port.numa_node)},
          {"address", null_unless(has_address, port.address)},
          {"gid_index", null_unless(has_address, port.gid_index)},
          {"chosen", port.chosen},
          {"reason", port.reason}};
}

std::string port_figures(const detail::RdmaPortStatus& port) {
  std::vector<std::string> figures;
  if (port.gid_index >= 0) figures.push_back(port.fabric);
  if (port.megabits > 0) figures.push_back(format_bit_rate(1e6 * port.megabits));
  figures.push_back(fmt::format("MTU {}", port.mtu));
  if (port.numa_node >= 0) figures.push_back(fmt::format("NUMA node {}", port.numa_node));
  if (port.gid_index >= 0) figures.push_back(fmt::format("GID {} ({})", port.gid_index, port.address));
  return fmt::to_string(fmt::join(figures, ", "));
}

void print_json(const Platform& platform, const std::vector<detail::InterfaceStatus>& interfaces) {
  nlohmann::ordered_json document{
      {"name", platform.name}, {"arch", platform.arch}, {"core_types", platform.core_types}};
  for (const PlatformField& field : platform_fields())
    document[std::string(field.key)] = platform.*field.value;
  document = {{"platform", document}, {"chips", platform_names()}};
  for (const auto& [transport, problem] : detail::probe_transports()) {
    document["transports"][transport] = {{"works", problem.empty()}, {"reason", problem}};
  }
  document["interfaces"] = nlohmann::ordered_json::array();
  for (const auto& [name, addresses, megabits] : interfaces) {
    const auto speed = null_unless(megabits > 0, megabits);
    document["interfaces"].push_back({{"name", name}, {"addresses", addresses}, {"megabits", speed}});
  }
  document["rdma_ports"] = nlohmann::ordered_json::array();
  for (const detail::RdmaPortStatus& port : detail::rdma_ports())
    document["rdma_ports"].push_back(port_as_json(port));
  print_line(document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_text(const Platform& platform, const std::vector<detail::InterfaceStatus>& interfaces) {
  const auto row = [](std::string_view key, std::string_view value) {
    print_line(fmt::format("  {:<22}{}", key, printable(value)));
  };
  print_line("Platform");
  row("name", platform.name);
  row("arch", platform.arch);
  row("core_types", platform.core_types);
  for (const PlatformField& field : platform_fields()) {
    const double value = platform.*field.value;
    row(field.key, value == 0 ? "0" : format_quantity(value, field.unit));
  }
  print_line("\nTransports on this host");
  for (const auto& [transport, problem] : detail::probe_transports()) {
    row(transport, problem.empty() ? "works" : "unavailable: " + problem);
  }
  print_line(interfaces.empty() ? "\nNetwork interfaces: none" : "\nNetwork interfaces");
  for (const auto& [name, addresses, megabits] : interfaces) {
    row(printable(name), fmt::format("{}{}", fmt::join(addresses, ", "),
                                     megabits > 0 ? ", " + format_bit_rate(1e6 * megabits) : ""));
  }
  const std::vector<detail::RdmaPortStatus> ports = detail::rdma_ports();
  print_line(ports.empty() ? "\nRDMA ports: none"
                           : "\nRDMA ports, as chosen by a rank that is alone on this host");
  for (const detail::RdmaPortStatus& port : ports) {
    row(port.name, port_figures(port));
    row("", fmt::format("{}: {}", port.chosen ? "chosen" : "not chosen", port.reason));
  }
  print_line(fmt::format("\nChips: {}", fmt::join(platform_names(), ", ")));
}

}  // namespace

Command info_command() {
  const auto request = std::make_shared<InfoRequest>();
  std::vector<Option> options = request->machine.options();
  options.push_back(
      {"--json", "", "Print one JSON document", [request](const std::string&) { request->json = true; }});
  return {.name = "info",
          .summary = "Describe this machine or a chip, and try each transport",
          .options = std::move(options),
          .run = [request](const Invocation&) {
            const Platform platform = request->machine.selection_config().platform;
            const std::vector<detail::InterfaceStatus> interfaces = detail::offered_interfaces();
            request->json ? print_json(platform, interfaces) : print_text(platform, interfaces);
            return 0;
          }};
}

}  // namespace troupe::cli
