// Writes the timeline file that TROUPE_TRACE names, in Chrome's trace event format: a JSON array with one
// event on each line. Trace viewers accept the array without its closing bracket, so the file is usable even
// if the process is killed.
#pragma once

#include <utility>  // Asio 1.22 uses std::exchange without it

#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>
#include <string>
#include <string_view>

#include "messages/status.hpp"
#include "platform/os/system.hpp"

namespace troupe {

/// The buffered trace file of one rank of a job. It is shared by the Tracers (tracer.hpp), one for each
/// communicator, that format the events. Use it only on the thread that runs `io`.
class TraceFile {
 public:
  /// `pattern` is the path. Each "%r" in it becomes the rank; with none, the rank is added before the
  /// extension. An existing file is renamed, not overwritten. Throws if the file cannot be created.
  TraceFile(asio::io_context& io, const std::string& pattern, const RankIdentity& identity);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile();

  /// Adds a track, which is a named row in the viewer's timeline, and returns its number.
  int add_track(const std::string& name);
  /// Adds an event to a track. `fields` is the event's JSON members, without braces, "pid" or "tid". The
  /// event is written out within about 50 ms, or sooner if the buffer fills.
  void add(int track, std::string_view fields);
  /// Writes the buffered events. A failed write logs a warning and ends the trace, but does not fail the job.
  void flush();

 private:
  std::string path_;
  /// Closed after a failed write. Later events are then dropped.
  FileDescriptor file_;
  /// The "pid" of every event. It is made from the job's id and the rank, since real pids may coincide.
  int process_;
  int tracks_ = 0;
  std::string unwritten_;
  asio::steady_timer timer_;
  bool timer_set_ = false;
};

}  // namespace troupe
