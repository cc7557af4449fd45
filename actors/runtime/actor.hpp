// The base class of Troupe's actors. An actor is an object whose message handlers run one at a time on an
// event loop (loop.hpp), so its state needs no locks. Each is wrapped in an actor of CAF (the C++ Actor
// Framework), which owns it and supplies its mailbox.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <troupe/error.hpp>

namespace troupe {

class CafActor;

/// A subclass has a `handle` overload for each type of message that it takes. Create one with Loop::spawn,
/// and send it messages with Loop::tell or Loop::mail.
class Actor {
 public:
  Actor() = default;
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;
  virtual ~Actor() = default;

  /// The loop calls this when one of the actor's handlers throws.
  virtual void on_fault(const Error& cause) = 0;

 private:
  friend class Loop;
  friend class CafRuntime;

  /// The wrapper that owns this actor. It is set when the actor is spawned.
  CafActor* caf_actor_ = nullptr;
  /// The number of messages from Loop::mail that wait in the mailbox. A direct call of a handler must not
  /// overtake them. Relaxed order is enough, because the mailbox itself orders the messages' contents.
  std::atomic<std::uint32_t> queued_messages_ = 0;
  /// True while one of the actor's handlers runs. Messages then go to the mailbox, so handlers never nest.
  bool busy_ = false;
};

/// Keeps an actor alive. Get one from Loop::spawn or Loop::retain, which make a shared pointer whose control
/// block holds a reference to the CAF wrapper.
template <class T>
using ActorRef = std::shared_ptr<T>;

}  // namespace troupe
