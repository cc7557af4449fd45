// Turns entries into the records of the log and of links, and back.
#pragma once

#include "actors/gateway/context.hpp"

namespace troupe::gateway {

/// The record points into the entry's pool.
inline storage::NewRecord to_record(const GatewayContext& context, const Entry& entry) {
  storage::NewRecord record;
  storage::RecordHeader& header = record.header;
  header.serial = entry.serial;
  header.flags = entry.flags & ~MessageDescriptor::batch_continues & UINT8_MAX;
  if (entry.is_end()) {
    header.flags |= MessageDescriptor::ends_stream;
    return record;
  }
  const MessageDescriptor& descriptor = entry.descriptor();
  header.transaction = descriptor.transaction;
  header.label = descriptor.label;
  header.attempts = entry.attempts;
  if (!entry.is_message()) return record;
  if (const FlushTracker* const tally = FlushTracker::of(entry)) {
    header.owner = tally->key.owner;
    header.generation = tally->key.generation;
  }
  header.sequence = entry.sequence();
  header.bytes = descriptor.bytes;
  header.header_bytes = descriptor.header_bytes;
  header.reason = entry.reason;
  const std::string& source = context.queue_names.name_of(entry.source);
  header.source_bytes = static_cast<std::uint8_t>(source.size());
  record.source = source.data();
  record.message_header = entry.bytes();
  record.payload = entry.bytes() + descriptor.header_room();
  return record;
}

inline bool is_message(const storage::RecordHeader& header) {
  return (header.flags & (MessageDescriptor::ends_stream | MessageDescriptor::no_result)) == 0;
}

/// It has no place in a pool yet.
inline MessageDescriptor descriptor_of(const storage::RecordHeader& header) {
  return {.transaction = header.transaction,
          .bytes = header.bytes,
          .label = header.label,
          .header_bytes = header.header_bytes};
}

/// For a message, `descriptor` says where in `pool` its bytes lie.
inline Entry to_entry(GatewayContext& context, const storage::RecordHeader& header, const std::string& source,
                      Pool& pool, const MessageDescriptor& descriptor, FlushTracker* tally) {
  Entry entry;
  if (is_message(header)) {
    entry = pool.admit(descriptor, tally, header.sequence);
    entry.source = source.empty() ? 0 : context.queue_names.id_of(source);
  } else if ((header.flags & MessageDescriptor::ends_stream) == 0) {
    entry = context.no_result(header.transaction, header.label);
  }
  entry.serial = header.serial;
  entry.flags = static_cast<std::uint8_t>(header.flags & ~MessageDescriptor::ends_stream);
  entry.reason = header.reason;
  entry.attempts = header.attempts;
  return entry;
}

}  // namespace troupe::gateway
