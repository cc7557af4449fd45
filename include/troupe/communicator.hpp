// The communicator: how a process joins a parallel job, and exchanges data with the job's other processes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <troupe/buffer.hpp>
#include <troupe/choice.hpp>
#include <troupe/detail/export.hpp>
#include <troupe/future.hpp>
#include <troupe/operator.hpp>
#include <troupe/options.hpp>
#include <troupe/prepared.hpp>
#include <troupe/root_info.hpp>
#include <troupe/tiles.hpp>
#include <troupe/transfer.hpp>
#include <troupe/types.hpp>
#include <troupe/view.hpp>
#include <troupe/window.hpp>
#include <vector>

namespace troupe {

/// As the color in `Communicator::split`, leaves the calling rank out of every new communicator.
inline constexpr int no_color = -1;
/// In `Lineage::old_ranks`, marks a rank that was not in the old communicator.
inline constexpr int newcomer = -1;

/// Relates a communicator that `shrink` or `grow` returned to the old communicator that it was called on.
struct Lineage {
  /// For each rank of the new communicator, its number in the old one, or `newcomer`.
  std::vector<int> old_ranks;
  /// After `shrink`, the number of the old communicator's collective calls that every survivor had finished,
  /// counting up to the first that one had not. A program compares it with `Communicator::calls` to decide
  /// where to resume.
  std::uint64_t finished_calls = 0;
};

/// The result of `Communicator::agree`, which is the same on every rank that gets one.
struct Agreement {
  /// The bitwise AND of the flags that the survivors passed, and perhaps of some ranks that have died since.
  std::uint64_t flags = 0;
  /// The ranks that took part to the end, in ascending order.
  std::vector<int> survivors;
};

/// One rank's handle on a group of ranks, as in MPI. A rank is a process or a thread of the job, numbered
/// from 0. Any thread may call a communicator.
///
/// Every rank must make the same collective calls in the same order, so two threads must not start
/// collectives on one communicator at the same time. A call starts its work and returns a future, and its
/// buffers belong to Troupe until that future has finished. A call with a bad argument throws at once, and
/// sends nothing. Other errors are thrown by the future.
///
/// Collectives may finish in any order, except that a call waits for earlier ones whose buffers conflict with
/// its own, and a barrier waits for all earlier ones.
///
/// A communicator "fails" when, for example, a rank dies or a collective times out. Its pending and later
/// calls then fail too, and the survivors can continue only through `shrink`, or `agree` and `subgroup`.
class TROUPE_API Communicator {
 public:
  /// Joins the job that a launcher, such as `troupe run`, mpirun or torchrun, describes in the environment.
  /// Without a launcher, the job has one rank. Like every way of joining, this waits for all the ranks.
  static Communicator from_env(const JoinOptions& options = {});
  /// Joins a job that has no launcher. Every rank passes the same `root` and `size`, and its own `rank`.
  static Communicator from_root_info(const RootInfo& root, int rank, int size,
                                     const JoinOptions& options = {});
  /// Joins a job whose size and topology are in an HCCL rank table, a JSON file. HCCL is Huawei's collective
  /// library. The ranks meet at rank 0's address in the table, or at the address in the environment variable
  /// TROUPE_ROOT if that is set.
  static Communicator from_rank_table(const std::string& path, int rank, const JoinOptions& options = {});
  /// Waits until the ranks of a running job call `grow`, and joins them. `root` is the address at which they
  /// meet, and must be the same as their `GrowOptions::root`.
  static Communicator from_running_job(const std::string& root = {}, const JoinOptions& options = {});
  /// Creates a whole job inside this process, and returns each rank's communicator, for threads to use.
  static std::vector<Communicator> in_process(int size, const JoinOptions& options = {});

  Communicator() = default;
  Communicator(Communicator&& other) noexcept;
  Communicator& operator=(Communicator&& other) noexcept;
  /// Leaves the group without waiting for any other rank's call. Calls that are under way continue, but a
  /// `recv` or a `Channel::wait` whose message or signal has not come is cancelled.
  ~Communicator();

  /// False if the communicator was default-constructed, moved from, or split with `no_color`.
  explicit operator bool() const { return member_ != nullptr; }
  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// Returns a number, 0 or more, that is equal for the ranks on one host and differs between hosts.
  [[nodiscard]] int host_of(int rank) const;
  /// For each rank, its number in the communicator that its job's join or latest `grow` returned.
  [[nodiscard]] const std::vector<int>& job_ranks() const;

  /// Finishes when every rank has called it.
  Future<void> barrier(const CallOptions& options = {});
  /// Copies the root's buffer into every other rank's buffer.
  Future<void> broadcast(const Buffer& buffer, int root, const CallOptions& options = {});

  // These combine the ranks' inputs element by element. `all_reduce` gives every rank the result. `reduce`
  // gives it to the root, and ignores `out` on other ranks. To work in place, pass one buffer as both.
  Future<void> all_reduce(const ConstBuffer& in, const Buffer& out, const Operator& op,
                          const CallOptions& options = {});
  Future<void> reduce(const ConstBuffer& in, const Buffer& out, const Operator& op, int root,
                      const CallOptions& options = {});

  // These give rank r the combined inputs of the ranks from 0 to r (`scan`), or from 0 to r - 1
  // (`exclusive_scan`, which leaves rank 0's `out` as it is). To work in place, pass one buffer as both.
  Future<void> scan(const ConstBuffer& in, const Buffer& out, const Operator& op,
                    const CallOptions& options = {});
  Future<void> exclusive_scan(const ConstBuffer& in, const Buffer& out, const Operator& op,
                              const CallOptions& options = {});

  // These collect the ranks' inputs in `out`, which has a part for each rank. In the calls that end in `v`,
  // the parts may differ in size. `gather` and `gatherv` fill only the root's `out`, and ignore `out` and
  // `out_parts` on other ranks. To work in place, pass this rank's part of `out` as `in`.
  Future<void> all_gather(const ConstBuffer& in, const Buffer& out, const CallOptions& options = {});
  Future<void> all_gatherv(const ConstBuffer& in, const Buffer& out, const Partition& out_parts,
                           const CallOptions& options = {});
  Future<void> gather(const ConstBuffer& in, const Buffer& out, int root, const CallOptions& options = {});
  Future<void> gatherv(const ConstBuffer& in, const Buffer& out, const Partition& out_parts, int root,
                       const CallOptions& options = {});

  // In these, `in` has a part for each rank, and each rank gets its own part in `out`. The reducing calls
  // first combine the ranks' inputs. `scatter` and `scatterv` read only the root's `in`, and ignore `in` and
  // `in_parts` on other ranks. To work in place, pass this rank's part of `in` as `out`.
  Future<void> reduce_scatter(const ConstBuffer& in, const Buffer& out, const Operator& op,
                              const CallOptions& options = {});
  Future<void> reduce_scatterv(const ConstBuffer& in, const Partition& in_parts, const Buffer& out,
                               const Operator& op, const CallOptions& options = {});
  Future<void> scatter(const ConstBuffer& in, const Buffer& out, int root, const CallOptions& options = {});
  Future<void> scatterv(const ConstBuffer& in, const Partition& in_parts, const Buffer& out, int root,
                        const CallOptions& options = {});

  // These send part i of `in` to rank i, and receive part i of `out` from rank i. To work in place, pass one
  // buffer as both, with the same parts.
  Future<void> all_to_all(const ConstBuffer& in, const Buffer& out, const CallOptions& options = {});
  Future<void> all_to_allv(const ConstBuffer& in, const Partition& in_parts, const Buffer& out,
                           const Partition& out_parts, const CallOptions& options = {});

  // These cut a collective into pieces, called tiles, each of which starts when the program says that its
  // input is ready; see `Tiles`. `tile` is the number of items in a tile, and the last tile may be
  // shorter. An all-reduce cuts the whole vector. An all-gather or a reduce-scatter cuts each rank's part, so
  // tile i has the i-th piece of every part. The buffers must be contiguous.
  [[nodiscard]] Tiles all_reduce_in_tiles(const ConstBuffer& in, const Buffer& out, const Operator& op,
                                          std::size_t tile, const CallOptions& options = {});
  [[nodiscard]] Tiles all_gather_in_tiles(const ConstBuffer& in, const Buffer& out, std::size_t tile,
                                          const CallOptions& options = {});
  [[nodiscard]] Tiles reduce_scatter_in_tiles(const ConstBuffer& in, const Buffer& out, const Operator& op,
                                              std::size_t tile, const CallOptions& options = {});

  /// A collective that gives each rank a window: memory for `count` elements, which the other ranks can read
  /// and write directly. Every rank must pass the same type and count. This communicator's collectives copy
  /// less when their buffers are in a window. If any rank cannot get the memory, the call fails on every
  /// rank, but the communicator stays usable.
  template <Element T>
  Future<Window<T>> allocate(std::size_t count, const CallOptions& options = {}) {
    const auto wrap = [](std::shared_ptr<detail::Allocation> allocation, View view) -> detail::Value {
      return std::make_shared<Window<T>>(Window<T>(std::move(allocation), view));
    };
    return detail::Access::wrap<Future<Window<T>>>(start_allocation(count, data_type_of<T>, options, wrap));
  }

  /// Opens a one-sided channel: a handle for reading and writing `peer`'s part of a window that this
  /// communicator allocated. The peer need not make this call.
  template <Element T>
  Future<Channel> channel(const Window<T>& window, int peer, const CallOptions& options = {}) {
    return open_channel(window.allocation_, peer, options);
  }

  /// Sends a message to `peer`. A small send may finish before the peer has received it.
  Future<void> send(const ConstBuffer& in, int peer, int tag = 0, const CallOptions& options = {});
  /// Receives a message from `source`, which may be `any_source`, with `tag`, which may be `any_tag`. Of one
  /// rank's messages that match, it takes the one that was sent first. If the message is of another type, or
  /// larger than `out` without `CallOptions::truncate`, the receive fails, and the message waits for another.
  Future<Received> recv(const Buffer& out, int source, int tag = 0, const CallOptions& options = {});
  /// Describes the message that `recv` would take, once there is one, and leaves it to be received.
  Future<Probed> probe(int source, int tag = 0, const CallOptions& options = {});
  /// Like `probe`, but also sets the message aside, so that no other thread can receive it meanwhile.
  Future<MatchedMessage> matched_probe(int source, int tag = 0, const CallOptions& options = {});
  // These two are like `probe` and `matched_probe`, but return nothing if there is no message yet. They move
  // any data that is ready, so a program may poll them. They throw if the communicator has failed.
  [[nodiscard]] std::optional<Probed> try_probe(int source, int tag = 0);
  [[nodiscard]] std::optional<MatchedMessage> try_matched_probe(int source, int tag = 0);
  /// Receives a message that `matched_probe` has set aside. Whatever its type, `out` may also hold plain
  /// bytes, or plain elements of the message's `type`.
  Future<Received> recv(const Buffer& out, MatchedMessage message, const CallOptions& options = {});
  /// Starts several sends and receives together, so that none waits for another. The result has an entry for
  /// each `Recv`, in order.
  Future<std::vector<Received>> batch(const std::vector<Transfer>& transfers,
                                      const CallOptions& options = {});

  /// Prepares a collective or messages once, to be started many times, as in `prepare().barrier()`.
  [[nodiscard]] Preparer prepare() const;

  /// A collective that divides the ranks into new communicators. Ranks that pass the same `color` go
  /// together, ordered by `key` and then by their rank in this communicator.
  Future<Communicator> split(int color, int key, const CallOptions& options = {});

  /// Makes a communicator of `ranks`, numbered in that order. Only those ranks call it, with the same list
  /// and `tag`, and it may block until they all have. Calls that threads make at the same time must differ in
  /// list or tag. It works even if this communicator has failed. If a listed rank is dead or frozen, the new
  /// communicator fails, and its calls name that rank.
  [[nodiscard]] Communicator subgroup(std::span<const int> ranks, int tag = 0);

  /// Blocks until every rank has called it or is gone, and gives all survivors the same result, even if ranks
  /// die meanwhile. It does not disturb this communicator's other calls, and works any number of times even
  /// if the communicator has failed. Like `shrink`, it throws on a rank that is cut off from the majority.
  Agreement agree(std::uint64_t flags);

  /// Continues after a failure. Every survivor calls it once. The survivors agree on who is left, and each
  /// gets a communicator of those ranks in their old order. If this communicator has not failed yet, `shrink`
  /// makes it fail, so that the other ranks' calls end too.
  Future<Communicator> shrink(const ShrinkOptions& options = {});
  /// A collective that waits for `count` processes to call `from_running_job`. The result is a larger
  /// communicator, in which the existing ranks come first. This communicator stays usable, meanwhile and
  /// afterwards.
  Future<Communicator> grow(int count, const GrowOptions& options = {});
  /// Empty unless this communicator came from `shrink`, `grow` or `from_running_job`.
  [[nodiscard]] const Lineage& lineage() const;
  /// The number of collective calls that this rank has made, to compare with `Lineage::finished_calls`. Each
  /// tile counts as one call.
  [[nodiscard]] std::uint64_t calls() const;

  /// Says which algorithm a collective, such as "all_reduce", would run if its largest buffer had `bytes`
  /// bytes. It takes a reduction to be a sum, and sends nothing.
  [[nodiscard]] Choice choice(std::string_view collective, std::size_t bytes,
                              DataType type = DataType::fp32) const;

  /// Fails this communicator's pending and later calls on every rank. Does not wait.
  void abort();

  /// Leaves the group cleanly. Cancels each `recv` or `Channel::wait` whose message or signal has not come,
  /// and waits for this rank's other calls. Then waits for the peers to confirm that they made the same
  /// collective calls as this rank. Throws any error that no future has reported.
  void close();

 private:
  friend detail::Member;
  explicit Communicator(std::shared_ptr<detail::Member> member);
  /// Throws if the communicator is empty.
  [[nodiscard]] const std::shared_ptr<detail::Member>& member() const;
  /// The untyped part of `allocate`. `wrap` turns the finished allocation into a `Window<T>`.
  detail::TaskPtr start_allocation(std::size_t count, DataType type, const CallOptions& options,
                                   detail::Value (*wrap)(std::shared_ptr<detail::Allocation>, View));
  Future<Channel> open_channel(const std::shared_ptr<detail::Allocation>& window, int peer,
                               const CallOptions& options);

  /// The implementation. Unfinished calls share it, so they can outlive this object.
  std::shared_ptr<detail::Member> member_;
};

}  // namespace troupe
