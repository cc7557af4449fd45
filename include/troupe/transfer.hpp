// The arguments and results of the messages that ranks send each other (see `Communicator::send`).
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <troupe/buffer.hpp>
#include <utility>
#include <variant>

namespace troupe {

/// As the source of a receive or a probe, matches a message from any rank.
inline constexpr int any_source = -1;
/// As the tag of a receive or a probe, matches a message with any tag.
inline constexpr int any_tag = -1;

/// The result of a receive: the rank that sent the message, the number of items that were stored, and the
/// message's tag.
struct Received {
  int source = 0;
  std::size_t count = 0;
  int tag = 0;
  /// The message had more items than were stored; see `CallOptions::truncate`.
  bool truncated = false;
};

/// The result of a probe, which describes a message that has not been received yet.
struct Probed {
  int source = 0;
  /// The number of items, as the sender counted them.
  std::size_t count = 0;
  int tag = 0;
  /// The size of the items together.
  std::size_t bytes = 0;
  /// The type of the items' elements, which is `byte` for a struct.
  DataType type = DataType::byte;
};

class Communicator;

namespace detail {
class MessageClaim;
}

/// A message that `Communicator::matched_probe` has set aside, so that no other receive or probe can match
/// it. Pass it to `Communicator::recv`. If it is destroyed instead, the message waits for another receive.
class MatchedMessage : public Probed {
 public:
  MatchedMessage() = default;
  MatchedMessage(MatchedMessage&&) noexcept = default;
  MatchedMessage& operator=(MatchedMessage&&) noexcept = default;

  /// False if it was default-constructed or moved from.
  [[nodiscard]] bool valid() const { return claim_ != nullptr; }

 private:
  friend Communicator;
  MatchedMessage(const Probed& probed, std::shared_ptr<const detail::MessageClaim> claim)
      : Probed(probed), claim_(std::move(claim)) {}

  std::shared_ptr<const detail::MessageClaim> claim_;
};

/// One send in a `Communicator::batch`. The fields are the arguments of `Communicator::send`.
struct Send {
  ConstBuffer in;
  int peer = 0;
  int tag = 0;
  /// If not empty, overrides the batch's `CallOptions::type_name` for this transfer.
  std::string_view type_name{};
};

/// One receive in a `Communicator::batch`. The fields are the arguments of `Communicator::recv`.
struct Recv {
  Buffer out;
  int source = any_source;
  int tag = 0;
  /// If not empty, overrides the batch's `CallOptions::type_name` for this transfer.
  std::string_view type_name{};
};

using Transfer = std::variant<Send, Recv>;

}  // namespace troupe
