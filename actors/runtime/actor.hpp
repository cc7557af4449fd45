// What every actor is: handlers that run one at a time on the loop, inside a CAF actor that owns them.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <troupe/error.hpp>

namespace troupe {

class CafActor;

/// A subclass has a `handle` overload for each message that it takes.
class Actor {
 public:
  Actor() = default;
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;
  virtual ~Actor() = default;

  /// Hears what one of its handlers threw.
  virtual void on_fault(const Error& cause) = 0;

 private:
  friend class Loop;
  friend class CafRuntime;

  CafActor* caf_actor_ = nullptr;
  /// Letters not yet opened, which a direct message must not overtake. Relaxed: the mailbox orders their
  /// contents.
  std::atomic<std::uint32_t> queued_messages_ = 0;
  bool busy_ = false;
};

/// Holds a CAF handle, which keeps the actor alive.
template <class T>
using ActorRef = std::shared_ptr<T>;

}  // namespace troupe
