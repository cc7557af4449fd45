// Lets a thread that is joining a job tell the ChannelManager of a running event loop which communicator is
// about to come. A split or a shrink does not need this, because its parent's rank actor is on that loop.
#pragma once

#include "actors/channel/channel_manager.hpp"

namespace troupe {

class ChannelReserver final : public Actor {
 public:
  /// Keep peers' requests for the communicator waiting, instead of refusing them.
  struct Reserve {
    Call* call;
  };
  /// The join has failed, so refuse those requests.
  struct Release {
    Call* call;
  };

  ChannelReserver(ChannelManager& channels, std::uint64_t communicator)
      : channels_(channels), communicator_(communicator) {}

  void handle(const Reserve& message) {
    call_ = message.call;
    channels_.expect(communicator_);
    call_->finish();
  }
  void handle(const Release& message) {
    call_ = message.call;
    channels_.detach(communicator_, {});
    call_->finish();
  }
  void on_fault(const Error& cause) override { call_->fail(cause); }

 private:
  ChannelManager& channels_;
  std::uint64_t communicator_;
  /// The call whose message is being handled.
  Call* call_ = nullptr;
};

}  // namespace troupe
