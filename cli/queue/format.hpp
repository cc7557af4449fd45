// What the `troupe queue` commands share: how the messages of a gateway (Troupe's message broker) are
// represented on standard input and output, and how they are sent.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <troupe/gateway.hpp>

namespace troupe::cli {

enum class Format : std::uint8_t {
  lines,   // Each payload is followed by a newline.
  binary,  // Payloads have no separator. On input, a whole file is one message.
  json,    // Each message is a line with a JSON object, which has the payload and the metadata.
};

/// The parts of a message other than its payload. `header` is a few bytes for the application's own use.
/// `options` has the message's sequence number (`transaction`), and a `label` that the gateway can hash to
/// choose among several queues.
struct Metadata {
  std::string header;
  SendOptions options;
};

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Copies the message into the producer's shared-memory pool, blocking until that has room, and starts to
/// send it. Throws a `limit` error if the message is too large for the queue.
inline Future<void> send_copy(Producer& producer, std::string_view payload, const Metadata& metadata) {
  Loan loan = producer.loan(payload.size(), metadata.header.size()).get();
  metadata.header.copy(reinterpret_cast<char*>(loan.header().data()), metadata.header.size());
  payload.copy(reinterpret_cast<char*>(loan.data()), payload.size());
  return producer.send(std::move(loan), metadata.options);
}

}  // namespace troupe::cli
