// The MMIO transport's entry in the registry, and its one variable.
#include <array>

#include "transport/mmio/mmio_network.hpp"
#include "transport/transport.hpp"

namespace troupe::mmio {
namespace {

constexpr std::string_view transport_name = "mmio";
constexpr const char* path_variable = "TROUPE_MMIO_PATH";
constexpr std::array variables{path_variable};

void check_settings(const Settings& settings) {
  if (!settings.allows(transport_name) || !region_path(settings).empty()) return;
  throw Error(ErrorCode::invalid_argument,
              "the mmio transport needs TROUPE_MMIO_PATH: a PCI device's resource file, or a plain file");
}

}  // namespace

std::string region_path(const Settings& settings) { return settings.variable(path_variable).value_or(""); }

}  // namespace troupe::mmio

namespace troupe {

extern constinit const Transport mmio_transport{
    .name = mmio::transport_name,
    .variables = mmio::variables,
    .check_settings = mmio::check_settings,
    .standalone = {.display_name = "MMIO", .join = mmio::join_in_region, .meeting_place = mmio::region_path}};

}  // namespace troupe
