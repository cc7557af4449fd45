// An Engine holds everything that one rank needs in order to reach the other ranks of a job: an event loop, a
// progress thread, listeners and connections. The API creates one when a process joins a job. All
// communicators that descend from that job share the engine, and so do later jobs among the same processes
// (see api/communicator/engine_lease.hpp).
#pragma once

#include <memory>

#include "actors/channel/channel_manager.hpp"
#include "actors/inspect/inspector.hpp"
#include "actors/runtime/driver.hpp"
#include "messages/communicator_id.hpp"
#include "transport/join.hpp"

namespace troupe {

class Engine {
 public:
  /// What must exist before the join, because the network refers to it.
  struct Context {
    explicit Context(Settings chosen) : settings(std::move(chosen)), loop(settings) {}

    const Settings settings;
    Loop loop;
  };

  /// Blocks until every rank has joined, and throws if the join fails. Returns null if the ranks have agreed
  /// to use the network of an earlier job, which `JoinRequest::sharing` then knows.
  static std::shared_ptr<Engine> join(const JoinRequest& join_request, const Settings& settings);

  /// Peers may ask for channels of the `expected` communicators before this rank has joined those.
  Engine(std::unique_ptr<Context> context, std::unique_ptr<Network> joined,
         const std::vector<std::uint64_t>& expected = {first_communicator});

  [[nodiscard]] const Settings& settings() const { return context_->settings; }
  /// The event loop on which all the actors run.
  [[nodiscard]] Loop& loop() const { return context_->loop; }
  /// Knows every rank's address, and makes the connections to them.
  [[nodiscard]] Network& network() const { return *network_; }
  /// Keeps one actor for each channel to a peer.
  [[nodiscard]] ChannelManager& channels() const { return *channels_; }
  /// Serves `troupe status`, and writes traces and failure records.
  [[nodiscard]] Inspector& inspector() { return inspector_; }
  /// Decides which thread runs the loop, and owns the background progress thread.
  [[nodiscard]] Driver& driver() { return driver_; }

 private:
  // The order of these members matters: the driver's thread must start after the others exist, and stop
  // first.
  const std::unique_ptr<Context> context_;
  const std::unique_ptr<Network> network_;
  const std::unique_ptr<ChannelManager> channels_;
  Inspector inspector_;
  Driver driver_;
};

}  // namespace troupe
