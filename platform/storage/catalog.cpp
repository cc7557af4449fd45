#include "platform/storage/catalog.hpp"

#include <algorithm>

namespace troupe::storage {
namespace {

constexpr std::uint64_t index_spacing = std::uint64_t{1} << 20;

void put_varint(std::string& out, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

void put_string(std::string& out, std::string_view text) {
  put_varint(out, text.size());
  out += text;
}

void put_serials(std::string& out, const SerialSet& serials) {
  std::size_t ranges = 0;
  serials.for_each_range([&](std::uint64_t, std::uint64_t) { ++ranges; });
  put_varint(out, ranges);
  std::uint64_t previous = 0;
  serials.for_each_range([&](std::uint64_t first, std::uint64_t end) {
    put_varint(out, first - previous);
    put_varint(out, end - first);
    previous = end;
  });
}

/// Reads the fields of an encoded change. After malformed input, every further read returns 0 or an empty
/// value, so the caller checks `succeeded` only once, at the end.
class ChangeParser {
 public:
  explicit ChangeParser(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool succeeded() const { return !failed_ && rest_.empty(); }

  std::uint64_t number() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    return fail();
  }

  /// Reads a number that is stored as its distance from `base`.
  std::uint64_t number_from(std::uint64_t base) {
    const std::uint64_t distance = number();
    return distance <= UINT64_MAX - base ? base + distance : fail();
  }

  std::string text() {
    const std::uint64_t size = number();
    if (size > rest_.size()) fail();
    std::string value(rest_.substr(0, size));
    rest_.remove_prefix(value.size());
    return value;
  }

  /// Reads a count, and calls `item` that many times. A corrupt count runs out of input before it can use
  /// much memory.
  template <class Item>
  void list(Item item) {
    for (std::uint64_t left = number(); left > 0 && !failed_; --left) item();
  }

  std::uint64_t fail() {
    failed_ = true;
    rest_ = {};
    return 0;
  }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

QueueChange parse_queue_change(ChangeParser& parser) {
  QueueChange queue;
  queue.name = parser.text();
  std::uint64_t end = 0;
  parser.list([&] {
    const std::uint64_t first = parser.number_from(end);
    end = parser.number_from(first);
    queue.live.insert(first, end);
  });
  parser.list([&] {
    SegmentInfo& segment = queue.updated.emplace_back();
    segment.number = parser.number();
    segment.first = parser.number();
    segment.end = parser.number_from(segment.first);
    segment.last_record_offset = parser.number();
    segment.length = parser.number_from(segment.last_record_offset);
    if (segment.number == 0 || segment.number > INT64_MAX) parser.fail();
  });
  parser.list([&] { queue.dropped.push_back(parser.number()); });
  if (!std::ranges::is_sorted(queue.dropped)) parser.fail();
  return queue;
}

}  // namespace

void SegmentInfo::add_record(std::uint64_t serial, std::uint64_t offset, std::size_t frame_bytes) {
  if (index.empty()) first = serial;
  if (index.empty() || offset - index.back().offset >= index_spacing) {
    index.push_back({.serial = serial, .offset = offset});
  }
  end = serial + 1;
  last_record_offset = offset;
  length = offset + frame_bytes;
}

void Catalog::apply(CatalogChange change) {
  for (QueueChange& changed : change.queues) {
    QueueLog& queue = queues[changed.name];
    queue.live = std::move(changed.live);
    for (SegmentInfo& segment : changed.updated) {
      const auto place = std::ranges::lower_bound(queue.segments, segment.number, {}, &SegmentInfo::number);
      if (place != queue.segments.end() && place->number == segment.number) {
        *place = std::move(segment);
      } else {
        queue.segments.insert(place, std::move(segment));
      }
    }
    if (!changed.dropped.empty()) {
      std::erase_if(queue.segments, [&](const SegmentInfo& segment) {
        return std::ranges::binary_search(changed.dropped, segment.number);
      });
    }
    if (queue.live.empty() && queue.segments.empty()) queues.erase(changed.name);
  }
  for (auto& [key, text] : change.values) {
    if (text.empty()) {
      values.erase(key);
    } else {
      values[key] = std::move(text);
    }
  }
}

std::string encode_change(const CatalogChange& change) {
  std::string out;
  put_varint(out, change.queues.size());
  for (const QueueChange& queue : change.queues) {
    put_string(out, queue.name);
    put_serials(out, queue.live);
    put_varint(out, queue.updated.size());
    for (const SegmentInfo& segment : queue.updated) {
      put_varint(out, segment.number);
      put_varint(out, segment.first);
      put_varint(out, segment.end - segment.first);
      put_varint(out, segment.last_record_offset);
      put_varint(out, segment.length - segment.last_record_offset);
    }
    put_varint(out, queue.dropped.size());
    for (const std::uint64_t number : queue.dropped) put_varint(out, number);
  }
  put_varint(out, change.values.size());
  for (const auto& [key, text] : change.values) {
    put_string(out, key);
    put_string(out, text);
  }
  return out;
}

std::optional<CatalogChange> decode_change(std::string_view bytes) {
  ChangeParser parser(bytes);
  CatalogChange change;
  parser.list([&] { change.queues.push_back(parse_queue_change(parser)); });
  parser.list([&] {
    const std::string key = parser.text();
    change.values[key] = parser.text();
  });
  if (!parser.succeeded()) return std::nullopt;
  return change;
}

}  // namespace troupe::storage
