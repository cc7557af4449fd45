// The C calls that acquire the resources of HCCL's one-sided API: buffers, threads, channels, windows and
// contexts.
#include "resources.hpp"

#include <cstring>

#include "group.hpp"

namespace troupe::hccl {
namespace {

constexpr std::uint32_t channel_magic = 0x0f0f0f0f;
constexpr int engines = COMM_ENGINE_CCU + 1;
constexpr std::uint32_t max_threads = 1024;
constexpr int max_channels_per_peer = 1024;

void check_engine(CommEngine engine) {
  if (engine < 0 || engine >= engines) throw_invalid("engine is ", engine, ", which names none");
}

// What one end of a new channel tells the other.
struct ChannelHandshake {
  std::uint64_t region;
  std::uint64_t bytes;
  std::uint64_t notifies;
};

// One channel that HcclChannelAcquire was asked for.
struct ChannelRequest {
  int peer;
  // The tag of notify 0. The handshake uses the tag before it.
  int first_tag;
  ChannelHandshake own;
  ChannelHandshake other{};
  ChannelHandle* result;
};

std::vector<ChannelRequest> read_channel_requests(Comm& comm, CommEngine engine,
                                                  std::span<const HcclChannelDesc> all,
                                                  ChannelHandle* results) {
  const Resources& resources = comm.resources();
  std::vector<ChannelRequest> requests;
  std::map<int, int> seen;
  for (const HcclChannelDesc& wanted : all) {
    // Another version's descriptors have another size, so this loop would misread the array.
    if (wanted.header.magicWord != channel_magic || wanted.header.size != sizeof(wanted))
      throw_invalid("a descriptor was not set up by this library's HcclChannelDescInit");
    if (wanted.memHandleNum > 0)
      throw HcclError(HCCL_E_NOT_SUPPORT,
                      "a channel cannot exchange memHandles. Register a symmetric window");
    const int peer = comm.checked_rank("remoteRank", wanted.remoteRank);
    if (peer == comm.rank) throw_invalid("remoteRank is ", peer, ", which is this rank");
    check_range("notifyNum", wanted.notifyNum, 0, max_notifies);
    const int nth = seen[peer]++;
    check_range("the number of channels to one rank", nth + 1, 1, max_channels_per_peer);
    const int first_tag = tag::channels + (nth * engines + engine) * static_cast<int>(max_notifies + 1) + 1;
    requests.push_back({peer,
                        first_tag,
                        {resources.buffer_region, resources.buffer.bytes().size(), wanted.notifyNum},
                        {},
                        results++});
  }
  return requests;
}

// If an earlier call made this channel, stores its handle in the request's result, and returns true.
bool reuse(HcclComm owner, const ChannelRequest& request) {
  const auto same = handles<ChannelState>().select([&](const ChannelState& channel_state) {
    return channel_state.owner == owner && channel_state.peer == request.peer &&
           channel_state.first_tag == request.first_tag;
  });
  if (same.empty()) return false;
  const auto& [handle, channel_state] = *same.begin();
  if (request.own.notifies > channel_state->own_notifies)
    throw_invalid("notifyNum is ", request.own.notifies, ", but the channel to rank ", request.peer,
                  " was made with ", channel_state->own_notifies);
  *request.result = handle;
  return true;
}

void connect(Comm& comm, std::vector<ChannelRequest> requests) {
  if (requests.empty()) return;
  std::vector<Transfer> handshakes;
  for (ChannelRequest& request : requests) {
    handshakes.emplace_back(Recv{
        {&request.other, sizeof(ChannelHandshake), DataType::byte}, request.peer, request.first_tag - 1});
    handshakes.emplace_back(
        Send{{&request.own, sizeof(ChannelHandshake), DataType::byte}, request.peer, request.first_tag - 1});
  }
  comm.run_or_fail("HcclChannelAcquire",
                   [&] { comm.world.batch(handshakes, {comm.settings.connect_timeout}).get(); });
  for (const ChannelRequest& request : requests) {
    *request.result = handles<ChannelState>().add(std::shared_ptr<ChannelState>(new ChannelState{
        {comm.handle()},
        request.peer,
        request.first_tag,
        static_cast<std::uint32_t>(request.own.notifies),
        static_cast<std::uint32_t>(request.other.notifies),
        ProxyRange({comm.handle(), request.peer, request.other.region}, request.other.bytes)}));
  }
}

void check_thread_request(HcclComm comm, CommEngine engine, std::uint32_t notifies) {
  Comm::find(comm)->resources();
  check_engine(engine);
  check_range("the number of notifies", notifies, 0, max_notifies);
}

ThreadHandle add_thread(HcclComm owner, std::shared_ptr<Stream> stream,
                        std::optional<aclrtStream> user_stream, std::uint32_t notifies) {
  std::shared_ptr<PrimitiveQueue> thread(new PrimitiveQueue{{owner}, std::move(stream), user_stream});
  thread->notify_counts.resize(notifies);
  return handles<PrimitiveQueue>().add(std::move(thread));
}

std::shared_ptr<SymmetricWindow> register_window(Comm& comm, StartOrder& order, std::span<std::byte> own) {
  RemoteMemory& memory = comm.resources().memory;
  auto window =
      std::make_shared<SymmetricWindow>(SymmetricWindow{{comm.handle()}, own, memory.register_region(own)});
  try {
    const std::array<std::uint64_t, 2> mine{window->region, own.size()};
    std::vector<std::uint64_t> all(2 * comm.size);
    comm.run_or_fail("HcclCommSymWinRegister", [&] {
      order.run_in_order([&] { return comm.world.all_gather(mine, all, {comm.settings.connect_timeout}); })
          .get();
    });
    for (int rank = 0; rank < comm.size; ++rank) {
      if (all[2 * rank + 1] != own.size())
        throw_invalid("size is ", own.size(), " here, but ", all[2 * rank + 1], " on rank ", rank);
      if (rank != comm.rank)
        window->peers.try_emplace(rank, RemoteAddress{comm.handle(), rank, all[2 * rank]}, own.size());
    }
  } catch (...) {
    memory.deregister_region(window->region);
    throw;
  }
  return window;
}

void return_range(std::span<std::byte> memory, void** start, std::uint64_t* size) {
  required(start, "the place for the address");
  *required(size, "size") = memory.size();
  *start = memory.data();
}

// Calls `use` with the communicator's contexts and the key of the named one, while holding their lock.
template <class Use>
HcclResult with_contexts(const char* call, HcclComm handle, const char* tag, CommEngine engine,
                         const Use& use) noexcept {
  return guarded(call, [&] {
    const std::shared_ptr<Comm> comm = Comm::find(handle);
    check_engine(engine);
    Resources& resources = comm->resources();
    const std::scoped_lock lock(resources.mutex);
    use(resources.contexts, std::pair<std::string, CommEngine>(required(tag, "ctxTag"), engine));
  });
}

auto find_context(auto& contexts, const auto& key) {
  const auto found = contexts.find(key);
  if (found == contexts.end())
    throw HcclError(HCCL_E_NOT_FOUND, concat("this engine has no context \"", key.first, "\""));
  return found;
}

}  // namespace

Resources::Resources(Comm& comm)
    : owner(comm.handle()),
      buffer(comm.settings.buffer_bytes, Mapping::Kind::memory),
      memory(comm),
      buffer_region(memory.register_region(buffer.bytes())) {}

Resources::~Resources() {
  const auto mine = [this](const CommResource& each) { return each.owner == owner; };
  handles<PrimitiveQueue>().erase_if(mine);
  handles<ChannelState>().erase_if(mine);
  handles<SymmetricWindow>().erase_if(mine);
}

Resources& Comm::resources() {
  const std::scoped_lock lock(mutex_);
  if (!resources_) resources_ = std::make_shared<Resources>(*this);
  return *resources_;
}

}  // namespace troupe::hccl

using namespace troupe;
using namespace troupe::hccl;

HcclResult HcclGetHcclBuffer(HcclComm comm, void** buffer, uint64_t* size) {
  return guarded(__func__, [&] { return_range(Comm::find(comm)->resources().buffer.bytes(), buffer, size); });
}

HcclResult HcclChannelDescInit(HcclChannelDesc* all, uint32_t count) {
  return guarded(__func__, [&] {
    for (HcclChannelDesc& blank : std::span(required(all, "channelDesc"), count)) {
      std::memset(&blank, 0xff, sizeof(blank));
      blank.header = {1, channel_magic, sizeof(blank), 0};
      blank.notifyNum = blank.memHandleNum = 0;
      blank.memHandles = nullptr;
    }
  });
}

HcclResult HcclChannelAcquire(HcclComm handle, CommEngine engine, const HcclChannelDesc* wanted,
                              uint32_t count, ChannelHandle* channels) {
  return guarded(__func__, [&] {
    const std::shared_ptr<Comm> comm = Comm::find(handle);
    check_engine(engine);
    std::vector<ChannelRequest> requests = read_channel_requests(
        *comm, engine, {required(wanted, "channelDescs"), count}, required(channels, "channels"));
    std::erase_if(requests, [&](const ChannelRequest& request) { return reuse(handle, request); });
    run_blocking([=] { connect(*comm, requests); });
  });
}

HcclResult HcclChannelGetHcclBuffer(HcclComm comm, ChannelHandle channel, void** buffer, uint64_t* size) {
  return guarded(__func__, [&] {
    Comm::find(comm);
    const std::shared_ptr<ChannelState> channel_state = handles<ChannelState>().find(channel, "channel");
    if (channel_state->owner != comm) throw_invalid("channel is another communicator's");
    return_range(channel_state->peer_buffer.bytes(), buffer, size);
  });
}

HcclResult HcclThreadAcquire(HcclComm comm, CommEngine engine, uint32_t count, uint32_t notifies,
                             ThreadHandle* threads) {
  return guarded(__func__, [&] {
    check_thread_request(comm, engine, notifies);
    check_range("threadNum", count, 1, max_threads);
    for (ThreadHandle& thread : std::span(required(threads, "threads"), count))
      thread = add_thread(comm, std::make_shared<Stream>(), std::nullopt, notifies);
  });
}

HcclResult HcclThreadAcquireWithStream(HcclComm comm, CommEngine engine, aclrtStream stream,
                                       uint32_t notifies, ThreadHandle* result) {
  return guarded(__func__, [&] {
    check_thread_request(comm, engine, notifies);
    required(result, "thread");
    const std::shared_ptr<Stream> found = find_stream(stream);
    for (const auto& [handle, thread] : handles<PrimitiveQueue>().select(
             [&](const PrimitiveQueue& each) { return each.owner == comm && each.user_stream == stream; })) {
      const std::scoped_lock lock(thread->mutex);
      if (thread->notify_counts.size() < notifies) thread->notify_counts.resize(notifies);
      *result = handle;
      return;
    }
    *result = add_thread(comm, found, stream, notifies);
  });
}

HcclResult HcclCommSymWinRegister(HcclComm handle, void* start, uint64_t size, HcclCommSymWindow* result,
                                  uint32_t flag) {
  return guarded(__func__, [&] {
    const std::shared_ptr<Comm> comm = Comm::find(handle);
    required(result, "winHandle");
    check_range("size", size, 1, View::most_elements - 1);
    check_range("flag", flag, HCCL_WIN_DEFAULT, HCCL_WIN_COLL_SYMMETRIC);
    if (ProxyRange::locate(required(start, "addr"), 0, "addr")) throw_invalid("addr is another rank's");
    run_blocking([=, order = comm->next_start_order()] {
      *result = as_pointer(handles<SymmetricWindow>().add(
          register_window(*comm, *order, {static_cast<std::byte*>(start), size})));
    });
  });
}

HcclResult HcclCommSymWinDeregister(HcclCommSymWindow handle) {
  return guarded(__func__, [&] {
    const auto window = handles<SymmetricWindow>().take(as_number(handle), "winHandle");
    window->comm()->resources().memory.deregister_region(window->region);
  });
}

HcclResult HcclCommSymWinGet(HcclComm comm, void* start, size_t size, HcclCommSymWindow* result,
                             size_t* offset) {
  return guarded(__func__, [&] {
    Comm::find(comm);
    required(start, "ptr");
    required(result, "winHandle");
    required(offset, "offset");
    if (size == 0) throw_invalid("size is 0");
    const auto offset_in = [&](const SymmetricWindow& window) {
      return as_number(start) - as_number(window.own.data());
    };
    const auto holding = handles<SymmetricWindow>().select([&](const SymmetricWindow& window) {
      return window.owner == comm && size <= window.own.size() &&
             offset_in(window) <= window.own.size() - size;
    });
    if (holding.empty())
      throw HcclError(HCCL_E_NOT_FOUND, "no window of this communicator holds those bytes");
    *result = as_pointer(holding.begin()->first);
    *offset = offset_in(*holding.begin()->second);
  });
}

HcclResult HcclSymWinGetPeerPointer(HcclCommSymWindow handle, size_t offset, uint32_t rank, void** result) {
  return guarded(__func__, [&] {
    const auto window = handles<SymmetricWindow>().find(as_number(handle), "winHandle");
    const auto peer = window->peers.find(window->comm()->checked_rank("peerRank", rank));
    check_range("offset", offset, 0, window->own.size() - 1);
    *required(result, "ptr") = &(peer == window->peers.end() ? window->own : peer->second.bytes())[offset];
  });
}

HcclResult HcclEngineCtxCreate(HcclComm comm, const char* tag, CommEngine engine, uint64_t size,
                               void** result) {
  return with_contexts(__func__, comm, tag, engine, [&](auto& contexts, const auto& key) {
    required(result, "ctx");
    if (size == 0) throw_invalid("size is 0");
    const auto [context, added] = contexts.try_emplace(key, size, Mapping::Kind::memory);
    if (!added) throw_invalid("this engine already has a context \"", tag, "\"");
    *result = context->second.bytes().data();
  });
}

HcclResult HcclEngineCtxGet(HcclComm comm, const char* tag, CommEngine engine, void** result,
                            uint64_t* size) {
  return with_contexts(__func__, comm, tag, engine, [&](auto& contexts, const auto& key) {
    return_range(find_context(contexts, key)->second.bytes(), result, size);
  });
}

HcclResult HcclEngineCtxCopy(HcclComm comm, CommEngine engine, const char* tag, const void* from,
                             uint64_t size, uint64_t offset) {
  return with_contexts(__func__, comm, tag, engine, [&](auto& contexts, const auto& key) {
    const std::span<std::byte> context = find_context(contexts, key)->second.bytes();
    check_range("dstCtxOffset", offset, 0, context.size());
    check_range("size", size, 0, context.size() - offset);
    apply(context.subspan(offset, size), required(from, "srcCtx"), std::nullopt);
  });
}

HcclResult HcclEngineCtxDestroy(HcclComm comm, const char* tag, CommEngine engine) {
  return with_contexts(__func__, comm, tag, engine,
                       [](auto& contexts, const auto& key) { contexts.erase(find_context(contexts, key)); });
}
