// How messages appear on standard input and output.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <troupe/gateway.hpp>

namespace troupe::cli {

enum class Format : std::uint8_t {
  lines,   // a payload and a newline
  binary,  // a payload alone
  json,    // a line with an object that has the payload and all else that is known of the message
};

/// What a message has besides its payload.
struct Metadata {
  std::string header;
  SendOptions options;
};

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Waits for room in the pool. Throws a `limit` error if the message is too large for the queue.
inline Future<void> send_copy(Producer& producer, std::string_view payload, const Metadata& metadata) {
  Loan loan = producer.loan(payload.size(), metadata.header.size()).get();
  metadata.header.copy(reinterpret_cast<char*>(loan.header().data()), metadata.header.size());
  payload.copy(reinterpret_cast<char*>(loan.data()), payload.size());
  return producer.send(std::move(loan), metadata.options);
}

}  // namespace troupe::cli
