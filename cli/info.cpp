// troupe info
#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>
#include <troupe/communicator.hpp>
#include <troupe/error.hpp>

#include "cli/machine_options.hpp"
#include "cli/output.hpp"
#include "platform/text/printable.hpp"

namespace troupe::cli {
namespace {

struct InfoRequest {
  MachineOptions machine;
  bool json = false;
};

// Two ranks really use it, so the answer holds in a container too. Empty if it works.
std::string obstacle_to(const std::string& transport) {
  if (std::ranges::count(read_settings({}).transports, transport) == 0)
    return "TROUPE_TRANSPORT leaves it out";
  try {
    std::vector<Communicator> pair =
        Communicator::in_process(2, {.timeout = Seconds(5), .transport = transport});
    when_all(pair[0].barrier(), pair[1].barrier()).get();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

void print_json(const Platform& platform) {
  nlohmann::ordered_json document{
      {"name", platform.name}, {"arch", platform.arch}, {"core_types", platform.core_types}};
  for (const PlatformField& figure : platform_fields())
    document[std::string(figure.key)] = platform.*figure.value;
  document = {{"platform", document}, {"chips", platform_names()}};
  for (const std::string& transport : Settings().transports) {
    const std::string obstacle = obstacle_to(transport);
    document["transports"][transport] = {{"works", obstacle.empty()}, {"reason", obstacle}};
  }
  print_line(document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_text(const Platform& platform) {
  const auto row = [](std::string_view key, std::string_view value) {
    print_line(fmt::format("  {:<22}{}", key, printable(value)));
  };
  print_line("Platform");
  row("name", platform.name);
  row("arch", platform.arch);
  row("core_types", platform.core_types);
  for (const PlatformField& figure : platform_fields()) {
    const double value = platform.*figure.value;
    row(figure.key, value == 0 ? "0" : format_quantity(value, figure.unit));
  }
  print_line("\nTransports on this host");
  for (const std::string& transport : Settings().transports) {
    const std::string obstacle = obstacle_to(transport);
    row(transport, obstacle.empty() ? "works" : "unavailable: " + obstacle);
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
            const Platform platform = request->machine.policy().platform;
            request->json ? print_json(platform) : print_text(platform);
            return 0;
          }};
}

}  // namespace troupe::cli
