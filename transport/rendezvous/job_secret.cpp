#include "transport/rendezvous/job_secret.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "platform/os/system.hpp"
#include "platform/settings/secret_file.hpp"
#include "transport/sockets/keys.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {
namespace {

std::string default_secret_path() {
  const std::string folder = config_folder();
  return folder.empty() ? "" : folder + "/secret";
}

// Many ranks may do this at once in a shared home folder. Each writes a whole file under a temporary name,
// and the first to hard-link it to `path` wins. That is atomic even on NFS, so no rank can read half a
// secret.
void make_secret_file(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) throw system_failure("create " + path.parent_path().string(), error.value());
  const std::string draft = fmt::format("{}.{}", path.string(), random_token());
  const std::string doing = "create " + path.string();
  const FileDescriptor file(
      checked(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), doing));
  int failure = try_to_write_all(file.get(), random_token() + random_token() + '\n');
  if (failure == 0 && (fsync(file.get()) != 0 || link(draft.c_str(), path.c_str()) != 0)) failure = errno;
  unlink(draft.c_str());
  if (failure != 0 && failure != EEXIST) throw system_failure(doing, failure);
}

JobSecret default_secret() {
  if (auto found = find_default_secret()) return *std::move(found);
  const std::string path = default_secret_path();
  try {
    if (path.empty()) throw Error(ErrorCode::invalid_argument, "neither HOME nor XDG_CONFIG_HOME is set");
    make_secret_file(path);
  } catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("a job on several hosts needs a secret, and Troupe cannot make one: {}. {}",
                            error.what(), secret_sharing_advice({})));
  }
  return {read_secret_file(path), path};
}

}  // namespace

bool listens_beyond_host(const RootAddress& root) {
  if (root.hosts.empty()) return false;
  const auto address = parse_ip_address(root.hosts.front());
  return root.has_other_names || !address || !address->is_loopback();
}

JobSecret secret_for(RootAddress& root, const Settings& settings) {
  if (!settings.uses_default_secret || !listens_beyond_host(root)) return {settings.secret};
  try {
    return default_secret();
  } catch (const Error& error) {
    // Most jobs that meet at localhost are on one host, and must also run for a user without a home folder.
    if (!std::exchange(root.has_other_names, false)) throw;
    warn_unless_repeated(fmt::format("ranks on other hosts cannot join, because {}", error.what()));
    return {};
  }
}

std::optional<JobSecret> find_default_secret() {
  const std::string path = default_secret_path();
  if (std::error_code unreachable; !std::filesystem::exists(path, unreachable)) return std::nullopt;
  return JobSecret{read_secret_file(path), path};
}

std::string secret_sharing_advice(const JobSecret& secret) {
  return fmt::format(
      "Set TROUPE_SECRET to the same text on every rank{}",
      secret.path.empty() ? "" : fmt::format(", or copy {} from one host to all", secret.path));
}

std::uint64_t job_digest(const RootAddress& root) {
  std::uint64_t digest = 0;
  if (!root.job.empty()) std::memcpy(&digest, derive_key("", root.job).data(), sizeof digest);
  return digest;
}

}  // namespace troupe
