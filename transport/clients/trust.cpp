#include "transport/clients/trust.hpp"

#include <fmt/core.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <limits>
#include <sstream>
#include <vector>

#include "platform/settings/settings.hpp"
#include "platform/text/printable.hpp"
#include "platform/text/quantity.hpp"

namespace troupe::gateway {
namespace {

namespace fs = std::filesystem;

constexpr const char* users_variable = "TROUPE_GATEWAY_USERS";
// The systemd unit runs a gateway as this user, with a runtime folder under this one.
constexpr const char* service_user = "troupe";
constexpr const char* runtime_folder = "/run/troupe";

constexpr std::size_t passwd_entry_bytes = 64U << 10;

std::optional<uid_t> find_user(const std::string& name_or_number) {
  if (const auto number = parse_number<uid_t>(name_or_number)) return number;
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(passwd_entry_bytes);
  getpwnam_r(name_or_number.c_str(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? std::optional(entry.pw_uid) : std::nullopt;
}

std::string describe_user(uid_t user) {
  if (is_unmapped(user))
    return fmt::format("a user that this user namespace cannot identify (shown as {})", user);
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(passwd_entry_bytes);
  getpwuid_r(user, &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? fmt::format("user {} ({})", user, entry.pw_name) : fmt::format("user {}", user);
}

std::vector<std::string> named_users() {
  std::vector<std::string> names;
  std::istringstream list(process_environment(users_variable).value_or(""));
  for (std::string name; std::getline(list >> std::ws, name, ',');) {
    name.erase(name.find_last_not_of(" \t") + 1);
    if (!name.empty()) names.push_back(std::move(name));
  }
  return names;
}

// Only root can create a folder in the runtime folder, so root chose its owner to run this gateway. This
// identifies systemd's dynamic user even where that user's name cannot be looked up, as in a container.
bool owns_runtime_folder(uid_t user, const std::string& name) {
  fs::path instance = name;
  if (name.find('/') != std::string::npos) {
    std::error_code unresolved;
    const fs::path inside = fs::weakly_canonical(name, unresolved).lexically_relative(runtime_folder);
    if (inside.empty()) return false;
    instance = *inside.begin();
  }
  struct stat parent{};
  struct stat folder{};
  return instance != ".." && ::stat(runtime_folder, &parent) == 0 && parent.st_uid == 0 &&
         (parent.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
         ::stat((runtime_folder / instance).c_str(), &folder) == 0 && S_ISDIR(folder.st_mode) &&
         folder.st_uid == user;
}

uid_t read_overflow_user() {
  constexpr uid_t usual = 65'534;
  uid_t user = 0;
  return std::ifstream("/proc/sys/kernel/overflowuid") >> user ? user : usual;
}

}  // namespace

bool is_unmapped(uid_t user) {
  static const uid_t overflow_user = read_overflow_user();
  if (user != overflow_user) return false;
  // If the namespace maps every user, the overflow id is an ordinary user. The same holds on a kernel without
  // user namespaces, which has no map file.
  std::ifstream map("/proc/self/uid_map");
  if (!map) return errno != ENOENT || ::access("/proc/self", F_OK) != 0;
  std::uint64_t mapped = 0;
  for (std::uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) mapped += count;
  return mapped < std::numeric_limits<uid_t>::max();
}

bool is_own_user(uid_t user) { return user == geteuid() && !is_unmapped(user); }

bool is_trusted(uid_t user, const std::string& name) {
  if (user == 0 || is_own_user(user)) return true;
  // An unknown user name is not an error, because a dynamic user exists only while its service runs.
  if (std::ranges::any_of(named_users(), [&](const std::string& each) { return find_user(each) == user; }))
    return true;
  return !is_unmapped(user) && (owns_runtime_folder(user, name) || find_user(service_user) == user);
}

Error untrusted_gateway(uid_t user, const std::string& name) {
  std::string text = fmt::format(
      "gateway \"{}\" is run by {}, whom this client does not trust, so nothing was sent. If that is the "
      "right "
      "gateway, add {} to {}",
      name, describe_user(user), user, users_variable);
  if (is_unmapped(user)) text += ", which then trusts every user outside the namespace";
  for (const std::string& each : named_users()) {
    if (!find_user(each))
      text += fmt::format(". It names \"{}\", but this host has no such user", printable(each));
  }
  return {ErrorCode::access_denied, text};
}

}  // namespace troupe::gateway
