#include "actors/inspect/trace_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>

#include "platform/os/forks.hpp"
#include "platform/os/log.hpp"
#include "platform/text/json_node.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_unwritten = 256U << 10;
constexpr std::chrono::milliseconds max_delay{50};

std::mutex creating_trace;
[[maybe_unused]] const int forks_wait_for_trace = hold_across_fork<creating_trace>();

std::string path_for(const std::string& pattern, int rank) {
  const std::string number = std::to_string(rank);
  std::string path = pattern;
  for (std::size_t at = 0; (at = path.find("%r", at)) != std::string::npos;) path.replace(at, 2, number);
  if (path != pattern) return path;
  const fs::path plain(pattern);
  return plain.parent_path() / (plain.stem().string() + "-" + number + plain.extension().string());
}

// Returns an empty descriptor if the file exists already.
FileDescriptor create_new(const std::string& path) {
  FileDescriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  const int cause = errno;
  if (file || cause == EEXIST) return file;
  throw system_failure(fmt::format("create \"{}\" for TROUPE_TRACE", path), cause);
}

// An existing file may be the trace of a dead rank whose number this rank has taken, or may still be growing.
// So keep it, by renaming it with the first free number as a suffix.
FileDescriptor create_in_place_of_old(const std::string& path) {
  const std::scoped_lock lock(creating_trace);
  for (int number = 1;; ++number) {
    if (FileDescriptor file = create_new(path)) return file;
    if (!fs::is_regular_file(path)) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("TROUPE_TRACE names \"{}\", which exists and is no plain file", path));
    }
    const std::string aside = fmt::format("{}.{}", path, number);
    if (create_new(aside)) fs::rename(path, aside);
  }
}

// The "pid" by which a viewer groups and sorts events. The real pid will not do, because ranks may be threads
// of one process, or have the same pid on different hosts.
int process_number(const RankIdentity& identity) {
  return static_cast<int>(identity.job % 1000 + 1) * 100'000 + identity.rank;
}

}  // namespace

TraceFile::TraceFile(asio::io_context& io, const std::string& pattern, const RankIdentity& identity)
    : path_(path_for(pattern, identity.rank)),
      file_(create_in_place_of_old(path_)),
      process_(process_number(identity)),
      unwritten_("[\n"),
      timer_(io) {
  add(0, fmt::format(R"json("ph":"M","name":"process_name","args":{{"name":"rank {} (pid {})"}})json",
                     identity.rank, getpid()));
  flush();
}

// Every event so far ends in a comma, which JSON forbids before the closing bracket. So add one last event.
TraceFile::~TraceFile() {
  unwritten_ +=
      fmt::format(R"( {{"pid":{},"ph":"M","name":"process_sort_index","args":{{"sort_index":{}}}}}])",
                  process_, process_);
  unwritten_ += '\n';
  flush();
}

int TraceFile::add_track(const std::string& name) {
  add(++tracks_, fmt::format(R"("ph":"M","name":"thread_name","args":{{"name":{}}})", json_string(name)));
  return tracks_;
}

void TraceFile::add(int track, std::string_view fields) {
  if (!file_) return;
  fmt::format_to(std::back_inserter(unwritten_), "{{\"pid\":{},\"tid\":{},{}}},\n", process_, track, fields);
  if (unwritten_.size() >= max_unwritten) flush();
  if (std::exchange(timer_set_, true)) return;
  timer_.expires_after(max_delay);
  timer_.async_wait([this](asio::error_code cancelled) {
    if (cancelled) return;
    timer_set_ = false;
    flush();
  });
}

void TraceFile::flush() {
  try {
    if (file_) write_all(file_, unwritten_, fmt::format("write to \"{}\"", path_));
  } catch (const Error& error) {
    log(LogLevel::warn, fmt::format("the trace ends early: {}", error.what()));
    file_ = {};
  }
  unwritten_.clear();
}

}  // namespace troupe
