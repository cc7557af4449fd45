#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <troupe/choice.hpp>
#include <troupe/detail/export.hpp>
#include <troupe/future.hpp>
#include <troupe/options.hpp>
#include <troupe/root_info.hpp>
#include <troupe/tiles.hpp>
#include <troupe/types.hpp>
#include <troupe/view.hpp>
#include <troupe/window.hpp>
#include <variant>
#include <vector>

namespace troupe {

inline constexpr int any_source = -1;
inline constexpr int no_color = -1;
inline constexpr int newcomer = -1;

struct Received {
  int source = 0;
  std::size_t count = 0;
};

struct Send {
  ConstView in;
  int peer = 0;
  int tag = 0;
  /// If not empty, it overrides `CallOptions::type_name`.
  std::string_view type_name{};
};

struct Recv {
  View out;
  int source = any_source;
  int tag = 0;
  /// If not empty, it overrides `CallOptions::type_name`.
  std::string_view type_name{};
};

/// How a communicator that `shrink` or `grow` gave relates to the one that it was called on.
struct Lineage {
  /// Each rank's number there, or `newcomer`.
  std::vector<int> old_ranks;
  /// How many collective calls all of them had finished there.
  std::uint64_t finished_calls = 0;
};

using Transfer = std::variant<Send, Recv>;

/// One rank's handle on a group of ranks. Any thread may call it.
///
/// Every rank makes the same collective calls in the same order. A call returns at once; its buffers are
/// Troupe's until its future finishes. A bad argument throws from the call itself, and nothing is sent.
class TROUPE_API Communicator {
 public:
  /// Joins the job that the launcher describes, and waits for every rank. Without one, the job has one rank.
  static Communicator from_env(const JoinOptions& options = {});
  static Communicator from_root_info(const RootInfo& root, int rank, int size,
                                     const JoinOptions& options = {});
  /// Takes the size and the topology from an HCCL rank table, and meets at rank 0's address in it, or at
  /// TROUPE_ROOT.
  static Communicator from_rank_table(const std::string& path, int rank, const JoinOptions& options = {});
  /// Waits until a job's ranks call `grow`, and joins them. `root` is as in their `GrowOptions`.
  static Communicator from_running_job(const std::string& root = {}, const JoinOptions& options = {});
  /// All the ranks of one job, for the threads of this process.
  static std::vector<Communicator> in_process(int size, const JoinOptions& options = {});

  Communicator() = default;
  Communicator(Communicator&& other) noexcept;
  Communicator& operator=(Communicator&& other) noexcept;
  /// Leaves without waiting for any other rank's call. Calls under way go on; unmatched receives and waits
  /// are cancelled.
  ~Communicator();

  /// False when default-constructed, moved from, or split with `no_color`.
  explicit operator bool() const { return member_ != nullptr; }
  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;

  Future<void> barrier(const CallOptions& options = {});
  Future<void> broadcast(View buffer, int root, const CallOptions& options = {});

  // In place: `in` and `out` are one buffer. `reduce` ignores `out` off the root.
  Future<void> all_reduce(ConstView in, View out, ReduceOp op, const CallOptions& options = {});
  Future<void> reduce(ConstView in, View out, ReduceOp op, int root, const CallOptions& options = {});

  // `out` has a part for each rank. In place: `in` is this rank's part. `gather` ignores `out` off the root.
  Future<void> all_gather(ConstView in, View out, const CallOptions& options = {});
  Future<void> all_gatherv(ConstView in, View out, const Partition& out_parts,
                           const CallOptions& options = {});
  Future<void> gather(ConstView in, View out, int root, const CallOptions& options = {});

  // `in` has a part for each rank. In place: `out` is this rank's part. `scatter` ignores `in` off the root.
  Future<void> reduce_scatter(ConstView in, View out, ReduceOp op, const CallOptions& options = {});
  Future<void> reduce_scatterv(ConstView in, const Partition& in_parts, View out, ReduceOp op,
                               const CallOptions& options = {});
  Future<void> scatter(ConstView in, View out, int root, const CallOptions& options = {});

  // Both have a part for each rank. In place: one buffer, with the same parts.
  Future<void> all_to_all(ConstView in, View out, const CallOptions& options = {});
  Future<void> all_to_allv(ConstView in, const Partition& in_parts, View out, const Partition& out_parts,
                           const CallOptions& options = {});

  // Tile i is the `tile` elements from i * `tile`, of the vector or of each rank's part; the last may be
  // short.
  [[nodiscard]] Tiles all_reduce_in_tiles(ConstView in, View out, ReduceOp op, std::size_t tile,
                                          const CallOptions& options = {});
  [[nodiscard]] Tiles all_gather_in_tiles(ConstView in, View out, std::size_t tile,
                                          const CallOptions& options = {});
  [[nodiscard]] Tiles reduce_scatter_in_tiles(ConstView in, View out, ReduceOp op, std::size_t tile,
                                              const CallOptions& options = {});

  /// A collective; every rank asks for the same. This communicator's collectives copy less where their
  /// buffers lie in a window. If one rank has no room it fails on all, and the communicator goes on.
  template <Element T>
  Future<Window<T>> allocate(std::size_t count, const CallOptions& options = {}) {
    const auto wrap = [](std::shared_ptr<detail::Allocation> allocation, View view) -> detail::Value {
      return std::make_shared<Window<T>>(Window<T>(std::move(allocation), view));
    };
    return detail::Access::wrap<Future<Window<T>>>(start_allocation(count, data_type_of<T>, options, wrap));
  }

  /// A channel to a peer's part of a window of this communicator. The peer need not make this call.
  template <Element T>
  Future<Channel> channel(const Window<T>& window, int peer, const CallOptions& options = {}) {
    return open_channel(window.allocation_, peer, options);
  }

  /// Messages keep their order for each source and tag. A small one may finish before it is received.
  Future<void> send(ConstView in, int peer, int tag = 0, const CallOptions& options = {});
  /// Fails if the message is larger than `out` or of another type; the message then waits for another
  /// receive.
  Future<Received> recv(View out, int source, int tag = 0, const CallOptions& options = {});
  /// Starts all the transfers together, so that none waits for another. Gives a result for each Recv, in
  /// order.
  Future<std::vector<Received>> batch(const std::vector<Transfer>& transfers,
                                      const CallOptions& options = {});

  /// A collective. Ranks of one color form a communicator, ordered by key and then by rank.
  Future<Communicator> split(int color, int key, const CallOptions& options = {});

  /// Every survivor of a failure calls it, once. They agree on who is left, and get a communicator of those,
  /// in their old order. It fails this one, if nothing else has.
  Future<Communicator> shrink(const ShrinkOptions& options = {});
  /// A collective. Waits for `count` processes that call `from_running_job`, and gives a communicator of this
  /// one's ranks and then those. This one may be used meanwhile, and afterwards.
  Future<Communicator> grow(int count, const GrowOptions& options = {});
  /// Empty unless the communicator came of `shrink`, `grow` or `from_running_job`.
  [[nodiscard]] const Lineage& lineage() const;
  /// How many collective calls this rank has made, each tile counted, to compare with
  /// `Lineage::finished_calls`.
  [[nodiscard]] std::uint64_t calls() const;

  /// What a collective such as "all_reduce" would run if its largest buffer had this size. Sends nothing.
  [[nodiscard]] Choice choice(std::string_view collective, std::size_t bytes,
                              DataType type = DataType::fp32) const;

  /// Fails this communicator's pending and later calls, here and on every other rank. Does not wait.
  void abort();

  /// Cancels unmatched receives and waits, waits for this rank's other calls and for its peers to have
  /// checked what it sent, and leaves. Throws an error that no future has reported.
  void close();

 private:
  friend detail::Member;
  explicit Communicator(std::shared_ptr<detail::Member> member);
  [[nodiscard]] const std::shared_ptr<detail::Member>& member() const;
  detail::TaskPtr start_allocation(std::size_t count, DataType type, const CallOptions& options,
                                   detail::Value (*wrap)(std::shared_ptr<detail::Allocation>, View));
  Future<Channel> open_channel(const std::shared_ptr<detail::Allocation>& window, int peer,
                               const CallOptions& options);

  std::shared_ptr<detail::Member> member_;
};

}  // namespace troupe
