// Writes the file that TROUPE_TRACE names, in Chrome's trace event format: a JSON array with one event on
// each line. Trace viewers accept the array without its closing bracket, so the file is usable even after a
// kill.
#pragma once

#include <utility>  // Asio 1.22 uses std::exchange without it

#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>
#include <string>
#include <string_view>

#include "messages/status.hpp"
#include "platform/os/system.hpp"

namespace troupe {

/// One process's buffered trace file, shared by the Tracers of its communicators. Use it only on the event
/// loop.
class TraceFile {
 public:
  /// `pattern` is the path. Each "%r" in it becomes the rank; with none, the rank is added before the
  /// extension. An existing file is renamed, not overwritten. Throws if the file cannot be created.
  TraceFile(asio::io_context& io, const std::string& pattern, const RankIdentity& identity);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile();

  /// Adds a named row to the viewer's timeline, and returns its number.
  int add_track(const std::string& name);
  /// Adds an event. `fields` is its JSON members, without braces, "pid" or "tid". A timer flushes it after 50
  /// ms.
  void add(int track, std::string_view fields);
  /// Writes the buffered events. A failed write logs a warning and ends the trace, but does not fail the job.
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
