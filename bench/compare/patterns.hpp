// Times the ways in which applications call a library, beyond one collective at a time. The method is that of
// method.hpp, and a size is that of one message or one all-reduce. The number of ranks must be even.
#pragma once

#include "method.hpp"

namespace bench {

/// The number of messages or all-reduces in one round of every pattern but `ping_pong`.
inline constexpr int parts = 16;

/// Runs one round on buffers of `count` floats. `Calls` has `send`, `recv` and `sum`, which block, and
/// `start_send`, `start_recv` and `start_sum`, for which `wait_all` waits.
template <class Calls>
void run_pattern(Calls& calls, const std::string& pattern, int rank, Floats in, Floats out, std::size_t count,
                 std::size_t round) {
  const int peer = rank ^ 1;
  const auto part = [count](Floats all, int index) { return all.subspan(index * count, count); };
  if (pattern == "ping_pong") {
    if (rank < peer) calls.send(in, peer);
    calls.recv(out, peer);
    if (rank > peer) calls.send(in, peer);
  } else if (pattern == "halo") {
    for (int i = 0; i < parts; ++i) calls.start_recv(part(out, i), peer, i);
    for (int i = 0; i < parts; ++i) calls.start_send(part(in, i), peer, i);
    calls.wait_all();
  } else if (pattern == "in_flight") {
    for (int i = 0; i < parts; ++i) calls.start_sum(part(in, i), part(out, i));
    calls.wait_all();
  } else {
    // new_sizes: all-reduces in place, whose counts come again as seldom as their size allows.
    for (int i = 0; i < parts; ++i) calls.sum(part(out, i).first(count - (round * parts + i) % (count / 2)));
  }
}

/// Times one pattern. Throws if a result is wrong.
template <class Calls>
double pattern_microseconds(const Library& library, Calls& calls, const std::string& pattern,
                            std::size_t count) {
  const bool is_message = pattern == "ping_pong" || pattern == "halo";
  std::vector<float> in(count * (pattern == "ping_pong" ? 1 : parts));
  std::vector<float> out(in.size());
  const auto run = [&](std::size_t round) {
    run_pattern(calls, pattern, library.rank, in, out, count, round);
  };
  const auto check = [&](std::size_t round, bool /*is_last*/) {
    for (std::size_t i = count / 3; i < out.size(); i += count) {
      const float wanted =
          is_message ? input_value(round, library.rank ^ 1, i) : expected(library, "all_reduce", round, i, 0);
      if (out[i] != wanted) throw std::runtime_error(pattern + " gave a wrong result");
    }
  };
  return median_microseconds(library, pattern == "new_sizes" ? out : in, in.size(), run, check);
}

/// `arguments` has the name of a collective or a pattern, followed by sizes in bytes. Rank 0 prints the time
/// for each size in microseconds, one per line.
template <class Calls>
void print_times(const Library& library, Calls calls, std::span<char*> arguments) {
  const std::string name = arguments[0];
  for (const char* bytes : arguments.subspan(1)) {
    const std::size_t count = std::stoul(bytes) / sizeof(float);
    const double time = library.calls.contains(name) ? microseconds(library, name, count)
                                                     : pattern_microseconds(library, calls, name, count);
    if (library.rank == 0) std::printf("%.3f\n", time);
  }
}

}  // namespace bench
