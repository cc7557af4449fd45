#include "transport/connection/path_monitor.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace troupe {
namespace {

// Packets are delivered in order, so a path that is this many times slower than the fastest holds the others
// up by more than it adds.
constexpr double max_slowdown = 4;

// A small packet waits behind the data that the kernel has yet to send, so that is kept to about a
// millisecond.
std::size_t unsent_limit(double rate) {
  return std::clamp<std::size_t>(static_cast<std::size_t>(rate / 1000), 128U << 10, 4U << 20);
}

int ticks_in(Seconds time) { return static_cast<int>(time / PathMonitor::tick_interval); }

std::string ip_text(const Endpoint& endpoint) {
  return ip_of(endpoint).value_or(asio::ip::tcp::endpoint()).address().to_string();
}

}  // namespace

PathMonitor::PathMonitor(const std::vector<Path>& paths) {
  for (const Path& path : paths) paths_.push_back({path});
}

int PathMonitor::stream_count(const WatchedPath& path) {
  return static_cast<int>(
      std::ranges::count_if(path.streams, [](const auto& each) { return each.stream != nullptr; }));
}

bool PathMonitor::is_up(int path) const { return stream_count(paths_.at(path)) > 0; }

std::string PathMonitor::describe(int path) const {
  return fmt::format("{} to {}", paths_.at(path).local_ip, paths_.at(path).remote_ip);
}

std::vector<PathStatus> PathMonitor::status(int peer) const {
  std::vector<PathStatus> statuses;
  for (const WatchedPath& path : paths_) {
    if (!path.leaves_host) continue;
    PathStatus status{peer,
                      path.path.interface,
                      path.local_ip,
                      path.remote_ip,
                      "down",
                      stream_count(path),
                      path.is_encrypted,
                      path.rate,
                      path.round_trip.count()};
    for (const WatchedStream& each : path.streams) {
      if (each.stream == nullptr) continue;
      status.state = each.stream->is_standby ? "standby" : "up";
      if (status.round_trip == 0) status.round_trip = each.stream->round_trip.count();
      status.mtu = read_tcp_progress(each.stream->stream().socket().native_handle()).path_mtu;
    }
    statuses.push_back(std::move(status));
  }
  return statuses;
}

void PathMonitor::attach(StreamId id, SocketStream& stream) {
  WatchedPath& path = paths_.at(id.path);
  path.streams.at(id.index) = {&stream};
  path.leaves_host = stream.leaves_host();
  path.is_encrypted = stream.stream().is_encrypted();
  asio::error_code already_reset;
  path.local_ip = ip_text(stream.stream().socket().local_endpoint(already_reset));
  path.remote_ip = ip_text(stream.stream().socket().remote_endpoint(already_reset));
  if (path.leaves_host) stream.limit_unsent(unsent_limit(path.rate));
  // The first ping on a further stream waits in the queue that the others have built, and would overstate
  // this.
  if (id.index > 0) stream.round_trip = path.round_trip;
  choose_standby_paths(Clock::now());
}

void PathMonitor::detach(StreamId id) {
  WatchedPath& path = paths_.at(id.path);
  path.streams.at(id.index) = {};
  // A path looks slow while it is dying, which says nothing about its speed once it has returned.
  if (stream_count(path) == 0) {
    path.full_samples = 0;
    path.slow_until = {};
  }
  choose_standby_paths(Clock::now());
}

StreamId PathMonitor::id_of(const PacketStream& stream) const {
  for (StreamId id;; ++id.path) {
    const auto& streams = paths_.at(id.path).streams;
    id.index =
        static_cast<int>(std::ranges::find(streams, &stream, &WatchedStream::stream) - streams.begin());
    if (id.index < max_streams_per_path) return id;
  }
}

PathMonitor::Findings PathMonitor::tick(Clock::time_point now) {
  // With Linux's default buffers, one socket has at most about twice this much in transit.
  constexpr double bytes_per_stream = 1.5 * (1U << 20);
  Findings findings;
  find_silent_streams(findings);
  find_unanswered_streams(findings);
  for (int number = 0; number < path_count(); ++number) {
    WatchedPath& path = paths_[number];
    const std::optional<bool> was_full = measure(path);
    if (!was_full || !path.leaves_host) continue;
    path.full_samples = *was_full ? path.full_samples + 1 : 0;
    const int free = static_cast<int>(std::ranges::find(path.streams, nullptr, &WatchedStream::stream) -
                                      path.streams.begin());
    if (free < max_streams_per_path &&
        path.rate * path.round_trip.count() > bytes_per_stream * stream_count(path))
      findings.wanted.push_back({number, free});
  }
  compare_rates(now);
  choose_standby_paths(now);
  return findings;
}

void PathMonitor::compare_rates(Clock::time_point now) {
  // The rates of like paths are often this far apart, in samples as short as these.
  constexpr double noise = 2;
  constexpr Seconds max_slow_period{1000};
  double best_rate = 0;
  for (const WatchedPath& path : paths_) {
    if (stream_count(path) > 0) best_rate = std::max(best_rate, path.rate);
  }
  for (WatchedPath& path : paths_) {
    // TCP takes about a dozen round trips to reach a path's rate.
    const bool is_known = path.full_samples >= 2 + ticks_in(12 * path.round_trip);
    const double slowness = is_known ? best_rate / path.rate : 1;
    if (slowness > max_slowdown && now >= path.slow_until) {
      path.full_samples = 0;
      path.slow_until = now + std::chrono::duration_cast<Clock::duration>(path.slow_period);
      path.slow_period = std::min(2 * path.slow_period, max_slow_period);
    }
    for (const WatchedStream& each : path.streams) {
      if (each.stream != nullptr) each.stream->slowness = slowness < noise ? 1 : slowness;
    }
  }
}

// Silence counts only while another stream is heard. If all are silent, the peer may be stopped or busy, and
// a new socket would do no better.
void PathMonitor::find_silent_streams(Findings& findings) {
  const auto was_heard = [](const WatchedStream& each) {
    return each.stream != nullptr && each.stream->bytes_read() != each.bytes_read;
  };
  if (std::ranges::none_of(
          paths_, [&](const WatchedPath& path) { return std::ranges::any_of(path.streams, was_heard); }))
    return;
  for (StreamId id; id.path < path_count(); ++id.path) {
    WatchedPath& path = paths_[id.path];
    for (id.index = 0; id.index < max_streams_per_path; ++id.index) {
      WatchedStream& each = path.streams.at(id.index);
      if (each.stream == nullptr) continue;
      each.silent_ticks = was_heard(each) ? 0 : each.silent_ticks + 1;
      each.bytes_read = each.stream->bytes_read();
      if (each.silent_ticks >= ticks_in(Seconds(1) + 8 * path.round_trip)) findings.silent.push_back(id);
    }
  }
}

// A host answers even while its process is stopped, so this applies even if no other stream is heard.
void PathMonitor::find_unanswered_streams(Findings& findings) const {
  // The third try comes after 1.4 s at the earliest.
  constexpr int max_tries = 3;
  for (StreamId id; id.path < path_count(); ++id.path) {
    for (id.index = 0; id.index < max_streams_per_path; ++id.index) {
      SocketStream* const stream = paths_[id.path].streams.at(id.index).stream;
      if (stream != nullptr && std::ranges::count(findings.silent, id) == 0 &&
          read_tcp_progress(stream->stream().socket().native_handle()).unanswered_tries >= max_tries)
        findings.unanswered.push_back(id);
    }
  }
}

std::optional<bool> PathMonitor::measure(WatchedPath& path) {
  // The rate of a few small packets says nothing about the path.
  constexpr std::size_t min_bytes = 32U << 10;
  // The kernel counts time in steps of up to 10 ms, so a shorter sample is carried over to the next tick.
  constexpr Seconds min_busy_time{0.02};
  bool is_measured = false;
  bool is_full = true;
  double rate = 0;
  for (WatchedStream& each : path.streams) {
    if (each.stream == nullptr) continue;
    SocketStream& stream = *each.stream;
    if (path.round_trip == Seconds::zero() ||
        (stream.round_trip > Seconds::zero() && stream.round_trip < path.round_trip))
      path.round_trip = stream.round_trip;
    const TcpProgress now = read_tcp_progress(stream.stream().socket().native_handle());
    const std::uint64_t bytes = now.bytes - std::min(now.bytes, each.progress.bytes);
    const Seconds busy_time = now.busy_time - each.progress.busy_time;
    const bool was_stalled = 2 * (now.stalled_time - each.progress.stalled_time) > busy_time;
    if (bytes < min_bytes || busy_time >= min_busy_time) each.progress = now;
    if (bytes >= min_bytes && busy_time >= min_busy_time) {
      is_measured = true;
      each.rate = static_cast<double>(bytes) / busy_time.count();
      if (path.leaves_host) stream.limit_unsent(unsent_limit(each.rate));
    }
    rate += each.rate;
    // A window can keep the sender from ever using up TCP's own, while the data still queues for the path.
    const double in_transit = each.rate * path.round_trip.count();
    const bool has_queue = static_cast<double>(stream.undelivered_bytes()) > 2 * in_transit + min_bytes / 2.0;
    is_full = is_full && !was_stalled && (now.is_saturated || has_queue);
  }
  if (!is_measured) return std::nullopt;
  path.rate = rate;
  return is_full;
}

void PathMonitor::choose_standby_paths(Clock::time_point now) {
  int best_megabits = 0;
  for (const WatchedPath& path : paths_) {
    if (stream_count(path) > 0) best_megabits = std::max(best_megabits, path.path.megabits);
  }
  const auto is_fast = [&](const WatchedPath& path) {
    const bool reports_slow = path.path.megabits > 0 && path.path.megabits * max_slowdown < best_megabits;
    return stream_count(path) > 0 && !reports_slow && now >= path.slow_until;
  };
  const bool has_fast_path = std::ranges::any_of(paths_, is_fast);
  for (const WatchedPath& path : paths_) {
    for (const WatchedStream& each : path.streams) {
      if (each.stream != nullptr) each.stream->is_standby = has_fast_path && !is_fast(path);
    }
  }
}

}  // namespace troupe
