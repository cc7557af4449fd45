// Helpers for troupe-pgzip and troupe-histogram, the examples of the gateway (Troupe's message broker). Both
// send a file to a queue in blocks, and spread the blocks over identical worker processes, called replicas.
// Each replica has a numbered queue.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <string>
#include <troupe/gateway.hpp>

#include "../arguments.hpp"
#include "stages.hpp"

/// The limit on worker processes, so that a mistyped number cannot fill the process table.
inline constexpr int max_replicas = 256;

inline int parse_replicas(const std::string& name, const char* text) {
  const int count = parse_positive(name, text);
  if (count > max_replicas)
    throw std::runtime_error(name + " must be at most " + std::to_string(max_replicas));
  return count;
}

inline std::string numbered(const std::string& stem, int number) {
  return stem + "-" + std::to_string(number);
}

/// Returns the items of a JSON list, separated by commas: "STEM-0", "STEM-1" and so on, each with `before` in
/// front and `after` behind. The examples build the gateway's configuration with it.
inline std::string list_of(const std::string& stem, int count, const std::string& before = "",
                           const std::string& after = "") {
  std::string text;
  for (int i = 0; i < count; ++i) {
    text.append(i == 0 ? "" : ", ").append(before).append('"' + numbered(stem, i) + '"').append(after);
  }
  return text;
}

/// Sends a file or a pipe as a stream of 512 KiB messages, reading straight into loans (the producer's
/// shared-memory buffers). The queue numbers the messages from 1. The last one is shorter, or empty, and
/// tells the consumers that no more will follow.
inline void send_blocks(const std::string& path, troupe::Producer producer) {
  constexpr std::size_t block_bytes = 512 << 10;
  const std::string doing = "read " + path;
  const auto file = static_cast<int>(checked(open(path.c_str(), O_RDONLY), doing));
  for (bool last = false; !last;) {
    troupe::Loan block = producer.loan(block_bytes).get();
    std::size_t filled = 0;
    while (!last && filled < block.size()) {
      const long bytes = checked(read(file, block.data() + filled, block.size() - filled), doing);
      filled += bytes;
      last = bytes == 0;
    }
    block.truncate(filled);
    producer.send(std::move(block), {.end_of_stream = last}).get();
  }
  close(file);
}
