// Watches the streams (sockets) of one Connection, path by path. A path is a pair of network interfaces
// (sockets/paths.hpp). The monitor finds the streams that have gone silent, the paths that are too slow to be
// worth using, and those that one stream cannot fill.
#pragma once

#include <array>
#include <compare>

#include "messages/status.hpp"
#include "platform/os/tcp_progress.hpp"
#include "transport/connection/socket_stream.hpp"
#include "transport/sockets/paths.hpp"

namespace troupe {

/// A stream's path, and its number among the streams of that path.
struct StreamId {
  auto operator<=>(const StreamId&) const = default;

  int path = 0;
  int index = 0;
};

class PathMonitor {
 public:
  static constexpr int max_streams_per_path = 8;
  /// How often `tick` must be called while the connection has traffic.
  static constexpr Seconds tick_interval{0.25};

  struct Findings {
    std::vector<StreamId> silent;
    /// Streams that the peer's host has stopped acknowledging. The kernel would wait longer and longer
    /// between its tries, and so notice only long after the network has returned.
    std::vector<StreamId> unanswered;
    /// Further streams that would make their paths faster.
    std::vector<StreamId> wanted;
  };

  explicit PathMonitor(const std::vector<Path>& paths);

  [[nodiscard]] int path_count() const { return static_cast<int>(paths_.size()); }
  [[nodiscard]] const Path& path(int path) const { return paths_.at(path).path; }
  [[nodiscard]] bool is_up(int path) const;
  [[nodiscard]] bool has_been_up(int path) const { return !paths_.at(path).remote_ip.empty(); }
  /// Such as "10.0.0.1 to 10.0.0.2". The path must have been up.
  [[nodiscard]] std::string describe(int path) const;
  /// Only paths that leave the host are listed.
  [[nodiscard]] std::vector<PathStatus> status(int peer) const;

  /// The stream must stay alive until `detach`.
  void attach(StreamId id, SocketStream& stream);
  void detach(StreamId id);
  [[nodiscard]] SocketStream& stream(StreamId id) const {
    return *paths_.at(id.path).streams.at(id.index).stream;
  }
  /// The stream must be attached.
  [[nodiscard]] StreamId id_of(const PacketStream& stream) const;

  /// Measures the paths, and sets `PacketStream::is_standby` on the streams of the slow ones.
  Findings tick(Clock::time_point now);

 private:
  struct WatchedStream {
    SocketStream* stream = nullptr;
    /// The stream's counter at the last tick.
    std::uint64_t bytes_read = 0;
    /// The kernel's counters at the start of the present sample, and the last sample's bytes a second.
    TcpProgress progress{};
    double rate = 0;
    /// The ticks since the stream was last heard from in which another one was.
    int silent_ticks = 0;
  };

  struct WatchedPath {
    Path path;
    std::array<WatchedStream, max_streams_per_path> streams{};
    // The addresses of the path's latest stream.
    std::string local_ip{};
    std::string remote_ip{};
    bool leaves_host = false;
    bool is_encrypted = false;
    /// In bytes a second.
    double rate = 0;
    Seconds round_trip{};
    /// For how many samples in a row the path has been full, so that `rate` is all that it can carry.
    int full_samples = 0;
    /// Until then the path counts as slow. It is then tried again, and set aside twice as long the next time.
    Clock::time_point slow_until{};
    Seconds slow_period{30};
  };

  static int stream_count(const WatchedPath& path);
  void find_silent_streams(Findings& findings);
  void find_unanswered_streams(Findings& findings) const;
  /// Updates the path's rate. Returns nothing if it has had little to send, and otherwise whether it was
  /// full.
  static std::optional<bool> measure(WatchedPath& path);
  /// Sets each stream's `slowness`, and sets the paths aside that are far slower than the fastest.
  void compare_rates(Clock::time_point now);
  void choose_standby_paths(Clock::time_point now);

  std::vector<WatchedPath> paths_;
};

}  // namespace troupe
