// `troupe info`: prints the figures that describe this machine or a chip, whether each transport works, and
// the network interfaces that a job would use.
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
    const auto speed = megabits > 0 ? nlohmann::ordered_json(megabits) : nlohmann::ordered_json();
    document["interfaces"].push_back({{"name", name}, {"addresses", addresses}, {"megabits", speed}});
  }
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
