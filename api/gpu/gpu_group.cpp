#include "api/gpu/gpu_group.hpp"

#include <fmt/core.h>

#include "actors/rank/gpu/gpu_collective.hpp"
#include "api/calls/call_builder.hpp"
#include "api/gpu/call_support.hpp"
#include "platform/os/log.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe::detail {
namespace {

// Returns every rank's record. The call is marked as one on GPU memory, so that a rank which makes the
// program's collective on host memory is told of that difference.
template <class Record>
std::vector<Record> gather(Member& member, const CallArguments& first_call, const Record& own) {
  std::vector<Record> records(member.size(), own);
  const std::shared_ptr<Member> shared = member.shared_from_this();
  CallBuilder call(shared, CallKind::gpu_setup, {});
  call.gather_records(records, DataType::uint64);
  call.operation().signature.tiling = Tiling::gpu_segments;
  call.operation().timeout = first_call.timeout;
  call.operation().timeout_is_argument = first_call.timeout_is_argument;
  Access::wrap<Future<void>>(call.launch()).get();
  return records;
}

}  // namespace

// A hierarchical plan can have twice as many blocks as ranks for each level above the first. A batch copies
// each block in and out.
GpuGroup::GpuGroup(cuda::Device& device, const CommunicatorInfo& group)
    : device_(device),
      ranks_(group.size()),
      step_count_((cuda::StreamJob::depth * 2 * ranks_) << (group.topology.levels.size() - 1)),
      steps_(device.allocate_pinned(step_count_ * sizeof(cuda::Step))) {}

GpuGroup::~GpuGroup() {
  context_peers_ = nullptr;
  steps_ = slots_ = nullptr;
  unmap_buffers();
}

std::shared_ptr<GpuGroup> GpuGroup::join(Member& member, cuda::Device& device,
                                         const CallArguments& first_call) {
  struct Record {
    std::uint64_t device;
    std::uint64_t nonce;
  };
  std::shared_ptr<GpuGroup> group(new GpuGroup(device, member.group()));
  const std::vector<Record> records = gather(member, first_call, Record{device.id(), random_number()});
  std::vector<std::uint64_t> devices;
  std::vector<int> in_context;
  for (int rank = 0; rank < member.size(); ++rank) {
    devices.push_back(records[rank].device);
    if (records[rank].device == device.id()) in_context.push_back(rank);
  }
  group->context_peers_ = ContextPeers::find(records[in_context.front()].nonce, in_context);

  if (!member.group().networked() && member.size() <= cuda::max_sources) {
    if (std::ssize(in_context) == member.size()) {
      group->direct_path_ = GpuPath::same_context;
    } else if (group->map_buffers(member, first_call, devices)) {
      group->direct_path_ = GpuPath::mapped;
    }
  }
  log(LogLevel::info,
      fmt::format("rank {} takes the {} path for GPU memory", member.rank(), enum_name(group->direct_path_)));
  return group;
}

bool GpuGroup::map_buffers(Member& member, const CallArguments& first_call,
                           const std::vector<std::uint64_t>& devices) {
  constexpr cuda::Status out_of_memory = 2;
  struct Record {
    cuda::Address address;
    cuda::IpcHandle handle;
  };
  const cuda::Driver& driver = cuda::driver();
  const cuda::CurrentContext current(device_.context());
  // A lack of memory is an error, and no reason to stage: the path decides the order of a reduction, which
  // must be the same in every run.
  cuda::check(driver.allocate(&own_buffer_, 2 * GpuCall::mapped_slot_bytes),
              "allocate 64 MiB of GPU memory for a communicator");
  Record own{own_buffer_, {}};
  cuda::Status status = driver.export_memory(&own.handle, own_buffer_);
  const std::vector<Record> records = gather(member, first_call, own);
  for (int rank = 0; rank < ranks_ && status == 0; ++rank) {
    buffers_.push_back(records[rank].address);
    if (devices[rank] == device_.id()) continue;
    status = device_.import_memory(buffers_.back(), records[rank].handle);
    if (status == 0) imported_.push_back(buffers_.back());
  }
  if (status == out_of_memory) cuda::check(status, "map the other ranks' GPU memory");
  const std::vector<std::int64_t> statuses = gather(member, first_call, std::int64_t{status});
  if (std::ranges::count(statuses, 0) == ranks_) return true;
  if (status != 0)
    log(LogLevel::info,
        fmt::format("rank {} cannot share GPU memory (CUDA error {})", member.rank(), status));
  unmap_buffers();
  return false;
}

void GpuGroup::unmap_buffers() {
  buffers_.clear();
  device_.dispose(
      [&device = device_, imported = std::exchange(imported_, {}), own = std::exchange(own_buffer_, 0)] {
        for (const cuda::Address address : imported) device.close_import(address);
        if (own != 0) cuda::driver().free(own);
      });
}

std::shared_ptr<GpuCall> GpuGroup::prepare(const CallArguments& call) {
  auto gpu = std::make_shared<GpuCall>();
  const bool is_algorithm_forced = call.signature.plan != 0;
  gpu->path = has_gpu_kernel(call) && !is_algorithm_forced ? direct_path_ : GpuPath::staged;
  gpu->mapped_buffers = buffers_;
  gpu->context_peers = context_peers_.get();
  if (gpu->path == GpuPath::staged) {
    if (!slots_) slots_ = device_.allocate_pinned(4 * GpuCall::staged_slot_bytes);
    gpu->slots = slots_.get();
    gpu->slot_bytes = GpuCall::staged_slot_bytes;
  }
  const std::size_t bytes = std::max(call.input.bytes, call.output.bytes);
  gpu->job = cuda::StreamJob::make(
      device_, {GpuCollective::max_batches(call, gpu->path, ranks_), blocks_for(device_, gpu->path, bytes)},
      {reinterpret_cast<cuda::Step*>(steps_.get()), step_count_});
  return gpu;
}

}  // namespace troupe::detail
