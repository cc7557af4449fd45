// Frames, credits and notices as one stream of bytes each way. A subclass carries the bytes.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "platform/system.hpp"
#include "transport/link.hpp"

namespace troupe {

/// Each frame is its header and then its payload. Credits guarantee the receiver a slot for every frame, so
/// it always reads, and a notice is never stuck behind data for longer than the wire takes.
class StreamLink : public Link {
 public:
  Outbox outbox() override;
  void put(const FrameHeader& header) override;
  void release() override { ledger_.release(); }
  void notify(const Notice& notice) override;
  void flush() override;
  void arm() override;

 protected:
  /// A frame lies in its outbox slot, where it stays until its credit is back. Anything else is `owned`.
  struct Outgoing {
    [[nodiscard]] std::span<const std::byte> whole() const {
      return frame.empty() ? std::as_bytes(std::span(owned)) : frame;
    }

    std::span<const std::byte> frame;
    std::string owned;
    /// Travels with the first byte.
    std::shared_ptr<const Descriptor> file{};
  };

  /// A payload above this size is written at once: it gains nothing from a batch, and is still in the cache.
  static constexpr std::size_t batch_bytes = 8192;

  explicit StreamLink(Geometry geometry);

  /// Carries as much of `outgoing_` as it can without waiting, and calls `wrote`.
  virtual void write() = 0;
  void wrote(std::size_t bytes);

  /// Where the next incoming bytes belong: the rest of a header or of a body.
  [[nodiscard]] std::span<std::byte> wanted() const { return wanted_; }
  [[nodiscard]] bool in_body() const { return in_body_; }
  /// That many of `wanted` were filled in. Both of these throw at a malformed frame.
  void took(std::size_t bytes);
  void take(std::span<const std::byte> bytes);

  [[nodiscard]] bool has_slots() const { return slots_ != nullptr; }

  LinkObserver* observer_ = nullptr;
  std::vector<Outgoing> outgoing_;
  std::size_t written_ = 0;  // of the first of `outgoing_`

 private:
  [[nodiscard]] std::byte* slot(std::size_t index) const;
  [[nodiscard]] std::byte* next_inbox_slot() const;
  [[nodiscard]] bool takes_no_slot() const;
  void queue_control(FrameKind kind, const std::string& body);
  void return_credit(std::uint32_t least);
  void begin_body();
  void finish_body();

  Mapping slots_;  // the outbox, then the inbox
  std::uint32_t credit_told_ = 0;
  FrameHeader header_;
  std::string notice_;
  bool in_body_ = false;
  std::span<std::byte> wanted_;
};

}  // namespace troupe
