// The file that TROUPE_TRACE names: a JSON array with one event to a line. Viewers take it without its
// closing bracket too, so it serves after a kill.
#pragma once

#include <utility>  // Asio 1.22 uses std::exchange without it

#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>
#include <string>
#include <string_view>

#include "messages/status.hpp"
#include "platform/os/system.hpp"

namespace troupe {

class TraceFile {
 public:
  /// A file that has the name already is moved aside. Throws if it cannot be made.
  TraceFile(asio::io_context& io, const std::string& pattern, const RankIdentity& identity);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile();

  int add_track(const std::string& name);
  /// `fields` are the event's members, but for its process and track. It is in the file 50 ms later at most.
  void add(int track, std::string_view fields);
  /// A failure to write ends the trace with a warning, and not the job.
  void flush();

 private:
  std::string path_;
  FileDescriptor file_;
  int process_;
  int tracks_ = 0;
  std::string unwritten_;
  asio::steady_timer timer_;
  bool timer_set_ = false;
};

}  // namespace troupe
