#include "platform/settings/tuning.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "platform/os/system.hpp"
#include "platform/text/file_limits.hpp"
#include "platform/text/json_node.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr int format_version = 1;

}  // namespace

std::string tuning_path(const Environment& environment) {
  if (const auto path = environment("TROUPE_TUNING")) return normalized_name(*path) == "off" ? "" : *path;
  const std::string folder = config_folder(environment);
  return folder.empty() ? "" : folder + "/tuning.json";
}

std::vector<TuningEntry> read_tuning(const std::string& path) {
  // Treat a path that may not be accessed as missing, because a container's user often cannot enter its own
  // home folder.
  if (std::error_code error; !fs::exists(path, error) && (!error || error == std::errc::permission_denied))
    return {};
  const JsonNode file = JsonNode::read("tuning file", path, max_tuning_file_bytes);
  if (const JsonNode version = file.at("version"); version.integer(0, 1 << 20) != format_version) {
    version.refuse("this release reads version 1");
  }
  std::vector<TuningEntry> entries;
  for (const JsonNode& entry : file.at("fastest").items()) {
    entries.push_back({entry.at("job").text(), entry.at("collective").text(),
                       static_cast<std::size_t>(entry.at("bytes").quantity(Unit::bytes)),
                       entry.at("algorithm").text()});
  }
  return entries;
}

void add_tuning(const std::string& path, const std::vector<TuningEntry>& measured) {
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  fs::create_directories(target.parent_path());
  // Lock the folder, so that two jobs that tune at once take turns. The rename below ensures that a job that
  // starts meanwhile reads a complete file.
  const FileDescriptor folder(
      checked(open(target.parent_path().c_str(), O_RDONLY | O_CLOEXEC), "open the folder of " + path));
  flock(folder.get(), LOCK_EX);

  std::vector<TuningEntry> entries = read_tuning(path);
  std::erase_if(entries, [&](const TuningEntry& old) {
    return std::ranges::any_of(measured, [&](const TuningEntry& fresh) {
      return fresh.job == old.job && fresh.collective == old.collective;
    });
  });
  entries.insert(entries.end(), measured.begin(), measured.end());
  nlohmann::ordered_json file{{"version", format_version}, {"fastest", nlohmann::ordered_json::array()}};
  for (const auto& [job, collective, bytes, algorithm] : entries) {
    file["fastest"].push_back(
        {{"job", job}, {"collective", collective}, {"bytes", bytes}, {"algorithm", algorithm}});
  }

  const std::string text = file.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
  // Every job reads this file, and would refuse to start if it were too large.
  if (text.size() > max_tuning_file_bytes) {
    throw Error(ErrorCode::limit,
                fmt::format("tuning file {} would grow beyond {} MiB; remove old entries from it", path,
                            max_tuning_file_bytes >> 20U));
  }

  const std::string draft = target.string() + ".new";
  std::ofstream out(draft);
  out << text;
  out.close();
  if (const int cause = errno; !out) throw system_failure("write " + draft, cause);
  fs::rename(draft, target);
}

}  // namespace troupe
