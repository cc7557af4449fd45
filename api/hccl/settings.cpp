#include "settings.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <strings.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>

namespace troupe::hccl {
namespace {

constexpr std::uint32_t unset = 0xffffffff;
constexpr std::uint32_t config_magic = 0xf0f0f0f0;
constexpr std::uint32_t config_version = 11;
constexpr std::uint32_t max_buffer_mib = 1 << 20;
constexpr int strict_level = 2;

struct ConfigHeader {
  std::size_t size;
  std::uint32_t magic;
  std::uint32_t version;
};

// The level that HcclSetConfig has set.
std::atomic<int> default_determinism{0};

// A setting's text, and the name of the variable or field that it came from, for error messages.
struct Setting {
  const char* source;
  std::string value;

  [[noreturn]] void reject(const std::string& expected) const {
    throw_invalid(source, " has \"", value, "\" where it needs ", expected);
  }

  [[nodiscard]] std::size_t one_of(std::initializer_list<const char*> names) const {
    std::string all;
    for (const char* const& name : names) {
      if (strcasecmp(name, value.c_str()) == 0) return &name - names.begin();
      all += concat(all.empty() ? "" : ", ", name);
    }
    reject("one of " + all);
  }

  template <class Number>
  [[nodiscard]] Number number(Number default_value, std::uint32_t min, std::uint32_t max) const {
    if (value.empty()) return default_value;
    Number read{};
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), read);
    if (error == std::errc() && *end == '\0' && read >= min && read <= max) return read;
    reject(concat(std::is_integral_v<Number> ? "a whole number" : "a number", " from ", min, " to ", max));
  }

  // Splits the value, and drops the empty pieces.
  [[nodiscard]] std::vector<Setting> pieces(char separator) const {
    std::vector<Setting> found;
    for (std::size_t start = 0, end = 0; start < value.size(); start = end + 1) {
      end = std::min(value.find(separator, start), value.size());
      if (end > start) found.push_back({source, value.substr(start, end - start)});
    }
    return found;
  }
};

Setting variable(const char* name) {
  const char* const value = std::getenv(name);
  return {name, value == nullptr ? "" : value};
}

template <std::size_t Room>
Setting field(const char* name, const char (&chars)[Room]) {
  if (strnlen(chars, Room) == Room) throw_invalid(name, " does not end within its ", Room, " bytes");
  return {name, chars};
}

// A program built with older headers has a shorter config, whose missing fields are unset.
HcclCommConfig with_defaults(const HcclCommConfig* given) {
  HcclCommConfig config;
  HcclCommConfigInit(&config);
  if (given == nullptr) return config;
  ConfigHeader header{};
  std::memcpy(&header, given, sizeof(header));
  if (header.magic != config_magic) throw_invalid("config was not set up by HcclCommConfigInit");
  std::memcpy(&config, given, std::min(header.size, sizeof(config)));
  return config;
}

int determinism() {
  const Setting level = variable("HCCL_DETERMINISTIC");
  if (level.value.empty()) return default_determinism.load(std::memory_order_relaxed);
  return static_cast<int>(level.one_of({"false", "true", "strict"}));
}

ExpansionMode read_expansion(std::uint32_t configured) {
  using enum ExpansionMode;
  if (configured != 0 && configured != unset) {
    check_range("hcclOpExpansionMode", configured, 0, 6);
    // Two of HCCL's modes have no enumerator of their own. Mode 4, "AIV only", broadcasts as AIV does, and
    // mode 6, CCU_SCHED, as the AI CPU does.
    return std::array{host, ai_cpu, aiv, aiv, ccu_ms, ai_cpu}[configured - 1];
  }
  const Setting mode = variable("HCCL_OP_EXPANSION_MODE");
  if (mode.value.empty()) return host;
  return std::array{host, host, ai_cpu, ai_cpu, ai_cpu, ai_cpu, aiv, ccu_ms}[mode.one_of(
      {"HOST", "HOST_TS", "AI_CPU", "AICPU_TS", "AICPU_CacheDisable", "CCU_SCHED", "AIV", "CCU_MS"})];
}

Seconds read_exec_timeout(const Setting& seconds) { return limit_of(seconds.number(1836.0, 0, INT32_MAX)); }

// Translates "level0:NA;level1:X;level2:Y" into Troupe's algorithm. Returns "" if Troupe has none like it.
std::string translate(const Setting& levels, OperationFamily family, bool strict) {
  std::array<std::string, 4> named;
  for (const Setting& entry : levels.pieces(';')) {
    const std::vector<Setting> halves = entry.pieces(':');
    if (halves.size() != 2) entry.reject("LEVEL:ALGORITHM, as in level1:ring");
    const std::size_t level = halves[0].one_of({"level0", "level1", "level2", "level3"});
    constexpr std::array counterparts{"ring", "ring", "halving_doubling", "nhr", "nhr", "nb", "pairwise"};
    const std::size_t which = halves[1].one_of({"ring", "pipeline", "H-D_R", "NHR", "NHR_V1", "NB",
                                                "pairwise", "NA", "null", "fullmesh", "AHC", "AHC_BROKE"});
    named[level] = which < counterparts.size() ? counterparts[which] : "";
  }
  if (family == OperationFamily::all_to_all) return named[1] == "pairwise" ? named[1] : "";
  const bool reduces = family == OperationFamily::all_reduce || family == OperationFamily::reduce_scatter ||
                       family == OperationFamily::reduce;
  const auto usable = [](const std::string& name) { return !name.empty() && name != "pairwise"; };
  if (family == OperationFamily::scatter || (strict && reduces) || !(usable(named[1]) || usable(named[2])))
    return "";
  const bool in_parts = family == OperationFamily::all_gather || family == OperationFamily::reduce_scatter;
  return concat("sequence(", in_parts ? "mesh_one_shot," : "mesh_two_shot,",
                usable(named[1]) ? named[1] : "nhr", usable(named[2]) ? "," + named[2] : "", ")");
}

void read_algorithms(Setting rules, Settings& settings) {
  std::erase(rules.value, ' ');
  for (const Setting& rule : rules.pieces('/')) {
    const std::vector<Setting> sides = rule.pieces('=');
    if (sides.empty() || sides.size() > 2) rule.reject("OPERATION=LEVELS, or LEVELS alone");
    for (std::size_t family = 0; family < static_cast<std::size_t>(OperationFamily::other); ++family) {
      if (sides.size() == 1 || family == sides[0].one_of({"allreduce", "allgather", "reducescatter",
                                                          "broadcast", "reduce", "scatter", "alltoall"}))
        settings.algorithms[family] =
            translate(sides.back(), static_cast<OperationFamily>(family), settings.strict);
    }
  }
}

// `list` has interface names or prefixes, separated by commas. A leading ^ excludes those interfaces. A
// leading =, after any ^, requires exact names.
bool matches_interface(Setting list, std::string_view interface) {
  const bool excludes = list.value.starts_with('^');
  list.value.erase(0, excludes ? 1 : 0);
  const bool exact = list.value.starts_with('=');
  list.value.erase(0, exact ? 1 : 0);
  return excludes != std::ranges::any_of(list.pieces(','), [&](const Setting& name) {
           return exact ? interface == name.value : interface.starts_with(name.value);
         });
}

struct InterfaceAddress {
  std::string interface;
  bool loopback;
  int family;
  std::string address;
};

// Returns the addresses of the interfaces that are up, except for link-local ones.
std::vector<InterfaceAddress> interface_addresses() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> freeing(list, freeifaddrs);
  std::vector<InterfaceAddress> found;
  for (; list != nullptr; list = list->ifa_next) {
    std::array<char, NI_MAXHOST> host{};
    if ((list->ifa_flags & IFF_UP) != 0 && list->ifa_addr != nullptr &&
        getnameinfo(list->ifa_addr, sizeof(sockaddr_in6), host.data(), NI_MAXHOST, nullptr, 0,
                    NI_NUMERICHOST) == 0 &&
        std::strchr(host.data(), '%') == nullptr)
      found.push_back(
          {list->ifa_name, (list->ifa_flags & IFF_LOOPBACK) != 0, list->ifa_addr->sa_family, host.data()});
  }
  return found;
}

bool is_ip_address(const std::string& address) {
  in6_addr parsed{};
  return inet_pton(AF_INET, address.c_str(), &parsed) == 1 ||
         inet_pton(AF_INET6, address.substr(0, address.find('%')).c_str(), &parsed) == 1;
}

void check_key(HcclConfig key) {
  if (key != HCCL_DETERMINISTIC) throw_invalid("config is ", key, ", but the only one is HCCL_DETERMINISTIC");
}

}  // namespace

Settings::Settings(const HcclCommConfig* given) {
  const HcclCommConfig config = with_defaults(given);
  const auto choose = [](const char* field_name, auto value, const char* variable_name) {
    return static_cast<std::uint32_t>(value) == unset ? variable(variable_name)
                                                      : Setting{field_name, concat(value)};
  };
  name = field("hcclCommName", config.hcclCommName).value;
  buffer_bytes = choose("hcclBufferSize", config.hcclBufferSize, "HCCL_BUFFSIZE")
                     .number<std::size_t>(HCCL_COMM_DEFAULT_BUFFSIZE, 1, max_buffer_mib)
                 << 20;
  if (config.hcclDeterministic != unset)
    check_range("hcclDeterministic", config.hcclDeterministic, 0, strict_level);
  strict = config.hcclDeterministic == unset ? determinism() == strict_level
                                             : config.hcclDeterministic == strict_level;
  expansion = read_expansion(config.hcclOpExpansionMode);
  connect_timeout = Seconds(variable("HCCL_CONNECT_TIMEOUT").number(120.0, 1, 7200));
  exec_timeout = read_exec_timeout(choose("hcclExecTimeOut", config.hcclExecTimeOut, "HCCL_EXEC_TIMEOUT"));
  const Setting rules = field("hcclAlgo", config.hcclAlgo);
  read_algorithms(rules.value.empty() ? variable("HCCL_ALGO") : rules, *this);
}

JoinOptions Settings::join_options() const { return {.timeout = connect_timeout, .strict = strict}; }

std::string_view Settings::algorithm(OperationFamily family, std::size_t bytes, int ranks) const {
  const std::string& asked = algorithms[static_cast<int>(family)];
  if (!asked.empty() || family != OperationFamily::broadcast || expansion == ExpansionMode::host)
    return asked;
  // These are HCCL's rules for each mode, on servers whose devices are fully connected. On one host, a
  // hierarchical algorithm runs only its first level.
  if (expansion == ExpansionMode::aiv && ranks <= 256 && bytes <= 16 * buffer_bytes) return "mesh_one_shot";
  return expansion == ExpansionMode::ccu_ms ? "parallel(mesh_one_shot,nhr)" : "parallel(mesh_two_shot,nhr)";
}

Seconds execution_timeout() { return read_exec_timeout(variable("HCCL_EXEC_TIMEOUT")); }

std::string root_address(bool one_host) {
  const std::vector<InterfaceAddress> all = interface_addresses();
  constexpr const char* loopback = "127.0.0.1";
  if (one_host && std::ranges::count(all, loopback, &InterfaceAddress::address) > 0) return loopback;
  if (const Setting address = variable("HCCL_IF_IP"); !address.value.empty()) {
    if (!is_ip_address(address.value)) address.reject("an IP address");
    return address.value;
  }
  const Setting wanted = variable("HCCL_SOCKET_IFNAME");
  if (wanted.value.empty()) return "";
  // Prefer other interfaces to loopback, and IPv4 to IPv6.
  std::map<std::pair<bool, int>, std::string> best;
  for (const InterfaceAddress& each : all) {
    if (matches_interface(wanted, each.interface))
      best.try_emplace({each.loopback, each.family}, each.address);
  }
  if (best.empty()) wanted.reject("the name of an interface that is up and has an address");
  return best.begin()->second;
}

std::uint64_t host_fingerprint() {
  std::string addresses;
  for (const InterfaceAddress& each : interface_addresses()) addresses += each.address + ' ';
  return std::hash<std::string>()(addresses);
}

}  // namespace troupe::hccl

using namespace troupe::hccl;

void HcclCommConfigInit(HcclCommConfig* config) {
  if (config == nullptr) return;
  *config = {};
  const ConfigHeader header{sizeof(*config), config_magic, config_version};
  std::memcpy(config->reserved, &header, sizeof(header));
  config->hcclBufferSize = HCCL_COMM_BUFFSIZE_CONFIG_NOT_SET;
  config->hcclDeterministic = HCCL_COMM_DETERMINISTIC_CONFIG_NOT_SET;
  config->hcclRdmaTrafficClass = HCCL_COMM_TRAFFIC_CLASS_CONFIG_NOT_SET;
  config->hcclRdmaServiceLevel = HCCL_COMM_SERVICE_LEVEL_CONFIG_NOT_SET;
  config->hcclExecTimeOut = HCCL_COMM_EXECTIMEOUT_CONFIG_NOT_SET;
  config->hcclQos = HCCL_COMM_QOS_CONFIG_NOT_SET;
  config->hcclChannelSqDepth = unset;
  config->hcclSymWinMaxMemSizePerRank = 16;
}

uint32_t HcclGetCommConfigCapability() { return HCCL_COMM_CONFIG_RETRY; }

HcclResult HcclSetConfig(HcclConfig key, HcclConfigValue level) {
  return guarded(__func__, [&] {
    check_key(key);
    if (level.value < 0 || level.value > strict_level)
      throw_invalid("configValue is ", level.value, ", but must be 0, 1 or 2");
    default_determinism.store(level.value, std::memory_order_relaxed);
  });
}

HcclResult HcclGetConfig(HcclConfig key, HcclConfigValue* level) {
  return guarded(__func__, [&] {
    check_key(key);
    required(level, "configValue")->value = determinism();
  });
}
