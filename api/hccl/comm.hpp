#pragma once

#include <future>
#include <optional>
#include <set>
#include <troupe/communicator.hpp>

#include "settings.hpp"
#include "stream.hpp"

namespace troupe::hccl {

/// HCCL has no tags, so the layer has them all. The last three each begin a range.
namespace tag {
inline constexpr int data = 0;
inline constexpr int receiving = 1;
inline constexpr int probe = 2;
inline constexpr int request = 3;
inline constexpr int range = 1 << 28;
inline constexpr int sub_communicators = 1 * range;
inline constexpr int transfers = 2 * range;
inline constexpr int channels = 3 * range;
}  // namespace tag

/// Calls that are matched by their order: the collectives, or the sends or the receives with one peer.
struct Sequence {
  enum class Kind { collectives, sends, receives };

  auto operator<=>(const Sequence&) const = default;

  Kind kind = Kind::collectives;
  int peer = 0;
};

/// A call's place in its sequences, whose other calls may be on other streams.
class Turn {
 public:
  using Latest = std::map<Sequence, std::shared_future<void>>;

  Turn(Latest& latest, const std::set<Sequence>& sequences) {
    const std::shared_future<void> own = started_.get_future();
    for (const Sequence& sequence : sequences) previous_.push_back(std::exchange(latest[sequence], own));
  }

  /// Runs `start` once the calls before have started.
  template <class Start>
  auto take(const Start& start) {
    for (const std::shared_future<void>& previous : previous_) {
      if (previous.valid()) previous.wait();
    }
    // Breaking the promise wakes the next, whether `start` returns or throws.
    const std::promise<void> passing = std::move(started_);
    return start();
  }

 private:
  std::promise<void> started_;
  std::vector<std::shared_future<void>> previous_;
};

struct Resources;

/// What an HcclComm names. Work that is queued holds a reference to it, for which `destroy` waits.
class Comm {
 public:
  static HcclComm adopt(Communicator world, Settings settings, int device);
  static std::shared_ptr<Comm> find(HcclComm comm);
  static void destroy(HcclComm comm);

  [[nodiscard]] HcclComm handle() const { return as_pointer(handle_); }
  [[nodiscard]] int checked_rank(const char* name, std::uint32_t value) const;
  std::shared_ptr<Turn> next_turn(const std::set<Sequence>& sequences = {Sequence()});

  /// Throws what failed the communicator, if anything has.
  void check();

  /// Runs work that other ranks count on. If it throws, they cannot go on, so that fails the communicator.
  template <class Work>
  auto attempt(const char* call, const Work& work) {
    check();
    try {
      return work();
    } catch (...) {
      fail(call);
    }
  }

  /// Fails the communicator because a stopped stream left out one of its calls. Otherwise the other ranks
  /// would wait for that call, or match it with this rank's next.
  void fail_skipped(const char* call) noexcept;

  /// The channel API's state, which is made when it is first needed.
  Resources& resources();

  Communicator world;
  const Settings settings;
  const int rank;
  const int size;
  const int device;

 private:
  Comm(Communicator joined, Settings chosen, int own_device);
  [[noreturn]] void fail(const char* call);

  const std::uint64_t handle_ = new_handle();
  std::future<void> unused_;
  std::mutex mutex_;
  std::optional<Failure> failure_;
  Turn::Latest latest_turns_;
  std::shared_ptr<Resources> resources_;
};

}  // namespace troupe::hccl
