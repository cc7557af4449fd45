#include "tests/api/gpu/support.hpp"

#include <algorithm>

#include "tests/support/files.hpp"

namespace troupe::test {

bool is_simulated() { return std::ranges::count(testing::internal::GetArgvs(), "--simulated") > 0; }

void use_first_gpu() {
  void* context = nullptr;
  cuda("cuInit", 0U);
  cuda("cuDevicePrimaryCtxRetain", &context, 0);
  cuda("cuCtxSetCurrent", context);
}

Stream::Stream() {
  constexpr unsigned non_blocking = 1;
  use_first_gpu();
  cuda("cuStreamCreate", &handle_, non_blocking);
  cuda("cuMemHostAlloc", &released_, sizeof *released_, 0U);
  *released_ = 0;
}

testing::AssertionResult run_gpu_case(const Case& call, Communicator& group, const Stream& stream,
                                      const GpuArray<std::byte>& arena) {
  CaseBuffers buffers(call, group.rank());
  const std::span<std::byte> memory = buffers.memory();
  if (memory.size() > arena.host().size())
    throw std::length_error("the arena is too small for " + describe(call));
  buffers.place_on_gpu(arena.gpu(), stream.handle());
  testing::AssertionResult result = testing::AssertionSuccess();
  for (int start = 0; start < (call.prepared ? 3 : 1); ++start) {
    if (start > 0) buffers.refill();
    std::ranges::copy(memory, arena.host().begin());
    arena.upload(memory.size());
    Future<void> future = buffers.start(group);
    arena.download(memory.size());
    stream.synchronize();
    std::ranges::copy(arena.host().first(memory.size()), memory.begin());
    if (result) result = buffers.check_result();
    if (const auto error = error_of([&] { future.get(); }))
      throw std::runtime_error(describe(call) + ": " + error->what());
  }
  return result;
}

void expect_working_on_gpu(Communicator& group, const Stream& stream, const GpuArray<int>& values) {
  std::ranges::fill(values.host(), group.rank() + 1);
  values.upload();
  group.all_reduce(values.buffer(), values.buffer(), ReduceOp::sum, stream.options()).get();
  EXPECT_TRUE(values.read() == std::vector<int>(values.host().size(), group.size() * (group.size() + 1) / 2));
}

void GpuTest::SetUp() {
  if (is_simulated()) {
    // A library that is already loaded is found by its soname.
    ASSERT_NE(dlopen(SIMULATED_DRIVER, RTLD_NOW), nullptr) << dlerror();
    return;
  }
  if (!has_gpu_support()) GTEST_SKIP() << "the library was built without nvcc";
  const auto status = make_shared_with_children<int>();
  ASSERT_TRUE(Process([&] { *status = try_cuda("cuInit", 0U); }).passed());
  if (*status != 0) GTEST_SKIP() << "this machine has no NVIDIA driver, or no GPU";
}

void PlacementTest::run(int size, const Body& body, const JoinOptions& options) {
  const auto rank_body = [&](Communicator& world) {
    Stream stream;
    body(world, stream);
    stream.synchronize();
  };
  const Folder folder;
  std::vector<Process> processes;
  if (GetParam().are_threads) {
    processes.emplace_back([&] {
      std::vector<Communicator> ranks = Communicator::in_process(size, options);
      on_each(ranks, rank_body);
    });
  } else {
    const std::string root = unique_root();
    std::vector<int> hosts(size);
    if (size > 1) hosts.back() = 1;
    const std::string table =
        GetParam().has_two_hosts ? folder.write("table.json", rank_table_text(hosts)) : "";
    for (int rank = 0; rank < size; ++rank) {
      processes.emplace_back([&] {
        become_rank(rank, size, root);
        Communicator world = table.empty() ? Communicator::from_env(options)
                                           : Communicator::from_rank_table(table, rank, options);
        rank_body(world);
      });
    }
  }
  expect_all_passed(processes);
}

}  // namespace troupe::test
