// Lets jobs that a process joins separately, such as PyTorch's groups, share one engine, and with it one
// thread and one connection to each peer.
//
// Each joining process offers the root its live engines. If all ranks of the new job are distinct ranks of
// one earlier job, the root chooses that job and a new communicator id. The ranks then join as they would
// after a split. An offer grants nothing: a peer still needs the earlier job's key to connect.
#pragma once

#include <memory>
#include <vector>

#include "actors/channel/channel_reserver.hpp"
#include "actors/runtime/joined_job.hpp"

namespace troupe::detail {

/// Lets later joins of this process offer the engine, for as long as something else keeps it alive.
void make_shareable(const std::shared_ptr<Engine>& engine);

/// One join's hold on the engines that it offers, so that none ends before the root has chosen.
class EngineLease final : public NetworkSharing {
 public:
  /// Takes the engines that can serve a job with these settings.
  explicit EngineLease(const Settings& settings);
  EngineLease(const EngineLease&) = delete;
  EngineLease& operator=(const EngineLease&) = delete;
  /// Unless `keep` was called, the join has failed, and peers that wait for this rank are refused.
  ~EngineLease();

  [[nodiscard]] std::vector<LiveJob> offers() const override;
  void prepare(const SharedJob& chosen) override;
  void finish(Roster roster) override;

  // These three are for a join that has finished on a shared engine.
  [[nodiscard]] const std::shared_ptr<Engine>& engine() const { return chosen_; }
  [[nodiscard]] std::uint64_t communicator() const { return communicator_; }
  [[nodiscard]] const Roster& roster() const { return roster_; }

  /// Says that the communicator has joined, and will from now on leave by itself.
  void keep() { reserver_ = nullptr; }

 private:
  /// Waits until the chosen engine's loop has handled the message, and returns the error, if there was one.
  template <class Message>
  std::optional<Error> ask_reserver();

  std::vector<std::shared_ptr<Engine>> offered_;
  std::shared_ptr<Engine> chosen_;
  std::uint64_t communicator_ = 0;
  ActorRef<ChannelReserver> reserver_;
  Roster roster_;
};

}  // namespace troupe::detail
