// The Hcomm primitives: the one-sided copies, reductions and notifications from which a program builds its
// own collectives.
#include <troupe/error.hpp>

#include "element_type.hpp"
#include "resources.hpp"

namespace troupe::hccl {
namespace {

// How much to transfer. With `op`, the transfer reduces into its destination.
struct Amount {
  std::uint64_t count;
  HcommDataType type = HCOMM_DATA_TYPE_UINT8;
  std::optional<HcommReduceOp> op{};
};

enum class Direction { write, read };

// Builds one primitive. Each method checks its arguments and adds a step, and `queue` submits the steps.
class Primitive {
 public:
  Primitive(const char* name, ThreadHandle thread) : name_(name) {
    if (thread == 0) return;
    thread_ = handles<PrimitiveQueue>().find(thread, "thread");
    comm_ = thread_->comm();
  }

  Primitive& on(ChannelHandle channel) {
    channel_ = handles<ChannelState>().find(channel, "channel");
    require_owner(channel_->owner, "channel");
    comm_ = channel_->comm();
    return *this;
  }

  Primitive& move(void* dst, const void* src, Amount amount, std::optional<Direction> direction = {}) {
    const ElementType elements(amount.type);
    std::optional<Reduction> reduction;
    if (amount.op) reduction = Reduction{elements.type, elements.op(*amount.op)};
    const std::size_t units = elements.units(amount.count);
    const std::size_t bytes = elements.view(required(dst, "dst"), "dst", units).bytes();
    const std::span to(static_cast<std::byte*>(dst), bytes);
    const std::span from(
        static_cast<const std::byte*>(elements.view(required(src, "src"), "src", units).data()), bytes);
    const std::optional<RemoteAddress> remote_dst = ProxyRange::locate(dst, bytes, "dst");
    const std::optional<RemoteAddress> remote_src = ProxyRange::locate(src, bytes, "src");
    if (remote_dst && remote_src) throw_invalid("dst and src are both other ranks'");
    if (direction)
      require_peer_address(*direction == Direction::write ? remote_dst : remote_src,
                           *direction == Direction::write ? "dst" : "src");
    if (!remote_dst && !remote_src) return then([=] { apply(to, from.data(), reduction); });

    const RemoteAddress remote = remote_dst ? *remote_dst : *remote_src;
    if (!comm_) comm_ = Comm::find(remote.comm);
    require_owner(remote.comm, "the other rank's address");
    RemoteMemory& memory = comm_->resources().memory;
    if (remote_dst) return then([=, &memory] { memory.write(remote, from, reduction); });
    return then([=, &memory] { memory.read(to, remote, reduction); });
  }

  Primitive& record(std::uint32_t index) {
    check_index(index, channel_->peer_notifies, "the channel's other end");
    return then([&comm = *comm_, peer = channel_->peer, tag = channel_->first_tag + static_cast<int>(index)] {
      comm.world.send({}, peer, tag, {comm.settings.exec_timeout}).get();
    });
  }

  Primitive& wait(std::uint32_t index, std::uint32_t seconds) {
    check_index(index, channel_->own_notifies, "the channel");
    return then([&comm = *comm_, peer = channel_->peer, tag = channel_->first_tag + static_cast<int>(index),
                 index, seconds] {
      try {
        comm.world.recv({}, peer, tag, {limit_of(seconds)}).get();
      } catch (const Error& error) {
        if (error.code() != ErrorCode::timeout) throw;
        throw HcclError(HCCL_E_TIMEOUT,
                        concat("rank ", peer, " did not record notify ", index, " within ", seconds, " s"));
      }
    });
  }

  Primitive& record_on_thread(ThreadHandle other, std::uint32_t index) {
    const std::shared_ptr<PrimitiveQueue> target = handles<PrimitiveQueue>().find(other, "dstThread");
    require_owner(target->owner, "dstThread");
    check_index(index, *target);
    return then([target, index] {
      const std::scoped_lock lock(target->mutex);
      ++target->notify_counts[index];
      target->notified.notify_all();
    });
  }

  Primitive& wait_on_thread(std::uint32_t index, std::uint32_t seconds) {
    check_index(index, *required(thread_.get(), "thread"));
    return then([&comm = *comm_, thread = thread_, index, seconds] {
      const auto begun = std::chrono::steady_clock::now();
      std::unique_lock lock(thread->mutex);
      // Wake periodically to check the communicator, since the thread that should record may have failed.
      while (!thread->notified.wait_for(lock, std::chrono::milliseconds(50),
                                        [&] { return thread->notify_counts[index] > 0; })) {
        comm.check();
        if (std::chrono::steady_clock::now() - begun >= limit_of(seconds))
          throw HcclError(HCCL_E_TIMEOUT,
                          concat("no thread recorded notify ", index, " within ", seconds, " s"));
      }
      --thread->notify_counts[index];
    });
  }

  void queue() {
    WorkItem item = [name = name_, comm = comm_, steps = std::move(steps_)] {
      for (const WorkItem& step : steps) comm ? comm->run_or_fail(name, step) : step();
    };
    run_on(thread_ ? thread_->stream : nullptr, std::move(item), [name = name_, comm = comm_] {
      if (comm) comm->fail_skipped(name);
    });
  }

 private:
  static void check_index(std::uint32_t index, std::size_t count, const char* whose) {
    if (index >= count) throw_invalid("the notify's index is ", index, ", but ", whose, " has ", count);
  }

  static void check_index(std::uint32_t index, PrimitiveQueue& thread) {
    const std::scoped_lock lock(thread.mutex);
    check_index(index, thread.notify_counts.size(), "the thread");
  }

  void require_owner(HcclComm owner, const char* what) const {
    if (comm_ && comm_->handle() != owner) throw_invalid(what, " is another communicator's");
  }

  void require_peer_address(const std::optional<RemoteAddress>& place, const char* name) const {
    if (!place || place->rank != channel_->peer)
      throw_invalid(name, " is not in the buffer or a window of rank ", channel_->peer,
                    ", the channel's peer");
  }

  Primitive& then(WorkItem step) {
    steps_.push_back(std::move(step));
    return *this;
  }

  const char* name_;
  std::shared_ptr<PrimitiveQueue> thread_;
  std::shared_ptr<ChannelState> channel_;
  std::shared_ptr<Comm> comm_;
  std::vector<WorkItem> steps_;
};

// Runs one primitive's C call. Nothing is queued unless every step that `build` adds passes its checks.
template <class Build>
std::int32_t primitive(const char* name, ThreadHandle thread, const Build& build) noexcept {
  return guarded(name, [&] {
    Primitive call(name, thread);
    build(call);
    call.queue();
  });
}

std::int32_t transfer(const char* name, ThreadHandle thread, ChannelHandle channel, Direction direction,
                      void* dst, const void* src, Amount amount,
                      std::optional<std::uint32_t> notify = {}) noexcept {
  return primitive(name, thread, [&](Primitive& call) {
    call.on(channel).move(dst, src, amount, direction);
    if (notify) call.record(*notify);
  });
}

}  // namespace
}  // namespace troupe::hccl

using namespace troupe::hccl;

int32_t HcommLocalCopyOnThread(ThreadHandle thread, void* dst, const void* src, uint64_t bytes) {
  return primitive(__func__, thread, [&](Primitive& call) { call.move(dst, src, {bytes}); });
}

int32_t HcommLocalReduceOnThread(ThreadHandle thread, void* dst, const void* src, uint64_t count,
                                 HcommDataType type, HcommReduceOp op) {
  return primitive(__func__, thread, [&](Primitive& call) { call.move(dst, src, {count, type, op}); });
}

int32_t HcommWriteOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                           uint64_t bytes) {
  return transfer(__func__, thread, channel, Direction::write, dst, src, {bytes});
}

int32_t HcommWriteReduceOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                                 uint64_t count, HcommDataType type, HcommReduceOp op) {
  return transfer(__func__, thread, channel, Direction::write, dst, src, {count, type, op});
}

int32_t HcommWriteWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                                     uint64_t bytes, uint32_t notify) {
  return transfer(__func__, thread, channel, Direction::write, dst, src, {bytes}, notify);
}

int32_t HcommWriteReduceWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                           const void* src, uint64_t count, HcommDataType type,
                                           HcommReduceOp op, uint32_t notify) {
  return transfer(__func__, thread, channel, Direction::write, dst, src, {count, type, op}, notify);
}

int32_t HcommReadOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                          uint64_t bytes) {
  return transfer(__func__, thread, channel, Direction::read, dst, src, {bytes});
}

int32_t HcommReadReduceOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                                uint64_t count, HcommDataType type, HcommReduceOp op) {
  return transfer(__func__, thread, channel, Direction::read, dst, src, {count, type, op});
}

int32_t HcommChannelNotifyRecordOnThread(ThreadHandle thread, ChannelHandle channel, uint32_t notify) {
  return primitive(__func__, thread, [&](Primitive& call) { call.on(channel).record(notify); });
}

int32_t HcommChannelNotifyWaitOnThread(ThreadHandle thread, ChannelHandle channel, uint32_t notify,
                                       uint32_t timeout) {
  return primitive(__func__, thread, [&](Primitive& call) { call.on(channel).wait(notify, timeout); });
}

int32_t HcommChannelNotifyRecord(ChannelHandle channel, uint32_t notify) {
  return HcommChannelNotifyRecordOnThread(0, channel, notify);
}

int32_t HcommChannelNotifyWait(ChannelHandle channel, uint32_t notify, uint32_t timeout) {
  return HcommChannelNotifyWaitOnThread(0, channel, notify, timeout);
}

int32_t HcommThreadNotifyRecordOnThread(ThreadHandle thread, ThreadHandle other, uint32_t notify) {
  return primitive(__func__, thread, [&](Primitive& call) { call.record_on_thread(other, notify); });
}

int32_t HcommThreadNotifyWaitOnThread(ThreadHandle thread, uint32_t notify, uint32_t timeout) {
  return primitive(__func__, thread, [&](Primitive& call) { call.wait_on_thread(notify, timeout); });
}

int32_t HcommWriteNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                              uint64_t bytes) {
  return HcommWriteOnThread(thread, channel, dst, src, bytes);
}

int32_t HcommWriteNbi(ChannelHandle channel, void* dst, const void* src, uint64_t bytes) {
  return HcommWriteOnThread(0, channel, dst, src, bytes);
}

int32_t HcommWriteWithNotifyNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                        const void* src, uint64_t bytes, uint32_t notify) {
  return HcommWriteWithNotifyOnThread(thread, channel, dst, src, bytes, notify);
}

int32_t HcommWriteWithNotifyNbi(ChannelHandle channel, void* dst, const void* src, uint64_t bytes,
                                uint32_t notify) {
  return HcommWriteWithNotifyOnThread(0, channel, dst, src, bytes, notify);
}

int32_t HcommReadNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                             uint64_t bytes) {
  return HcommReadOnThread(thread, channel, dst, src, bytes);
}

int32_t HcommReadNbi(ChannelHandle channel, void* dst, const void* src, uint64_t bytes) {
  return HcommReadOnThread(0, channel, dst, src, bytes);
}

int32_t HcommFenceOnThread(ThreadHandle thread) {
  return primitive(__func__, thread, [](Primitive&) {});
}

int32_t HcommChannelFenceOnThread(ThreadHandle thread, ChannelHandle channel) {
  return primitive(__func__, thread, [&](Primitive& call) { call.on(channel); });
}

int32_t HcommChannelFence(ChannelHandle channel) { return HcommChannelFenceOnThread(0, channel); }

int32_t HcommBatchModeStart(const char* tag) {
  return guarded(__func__, [&] { required(tag, "batchTag"); });
}

int32_t HcommBatchModeEnd(const char* tag) {
  return guarded(__func__, [&] { required(tag, "batchTag"); });
}
