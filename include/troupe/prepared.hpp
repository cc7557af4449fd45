// Prepared calls, which MPI calls persistent requests. A solver makes the same calls on the same buffers in
// every iteration, and can have their arguments checked and stored once:
//
//   troupe::Prepared<void> dot = world.prepare().all_reduce(local, global, troupe::ReduceOp::sum);
//   for (...) dot.start().get();
#pragma once

#include <memory>
#include <troupe/buffer.hpp>
#include <troupe/detail/export.hpp>
#include <troupe/future.hpp>
#include <troupe/operator.hpp>
#include <troupe/options.hpp>
#include <troupe/transfer.hpp>
#include <utility>
#include <vector>

namespace troupe {

class Preparer;

namespace detail {

class Member;
class PreparedCall;
TROUPE_API TaskPtr start(PreparedCall& call);
[[noreturn]] TROUPE_API void throw_empty_prepared_call();

}  // namespace detail

/// A call whose arguments have been checked and stored. Its buffers must stay where they are for as long as
/// it may be started, but belong to Troupe only while a start is under way. One thread at a time may use it.
/// It may be destroyed while a start is under way.
template <class T>
class Prepared {
 public:
  Prepared() = default;
  Prepared(Prepared&&) noexcept = default;
  Prepared& operator=(Prepared&&) noexcept = default;

  /// False if it was default-constructed or moved from.
  [[nodiscard]] bool valid() const { return call_ != nullptr; }

  /// Makes the call, on what its buffers hold now. Other ranks cannot tell it from one that was not prepared.
  Future<T> start() {
    if (!call_) detail::throw_empty_prepared_call();
    return detail::Access::wrap<Future<T>>(detail::start(*call_));
  }

 private:
  friend Preparer;
  explicit Prepared(std::shared_ptr<detail::PreparedCall> call) : call_(std::move(call)) {}

  std::shared_ptr<detail::PreparedCall> call_;
};

/// What `Communicator::prepare` returns. Each function takes the arguments of the communicator's function of
/// the same name, and throws if they are bad. It sends nothing, so ranks may prepare calls in any order.
class TROUPE_API Preparer {
 public:
  Prepared<void> barrier(const CallOptions& options = {});
  Prepared<void> broadcast(const Buffer& buffer, int root, const CallOptions& options = {});
  Prepared<void> all_reduce(const ConstBuffer& in, const Buffer& out, const Operator& op,
                            const CallOptions& options = {});
  Prepared<void> reduce(const ConstBuffer& in, const Buffer& out, const Operator& op, int root,
                        const CallOptions& options = {});
  Prepared<void> scan(const ConstBuffer& in, const Buffer& out, const Operator& op,
                      const CallOptions& options = {});
  Prepared<void> exclusive_scan(const ConstBuffer& in, const Buffer& out, const Operator& op,
                                const CallOptions& options = {});
  Prepared<void> all_gather(const ConstBuffer& in, const Buffer& out, const CallOptions& options = {});
  Prepared<void> all_gatherv(const ConstBuffer& in, const Buffer& out, const Partition& out_parts,
                             const CallOptions& options = {});
  Prepared<void> gather(const ConstBuffer& in, const Buffer& out, int root, const CallOptions& options = {});
  Prepared<void> gatherv(const ConstBuffer& in, const Buffer& out, const Partition& out_parts, int root,
                         const CallOptions& options = {});
  Prepared<void> reduce_scatter(const ConstBuffer& in, const Buffer& out, const Operator& op,
                                const CallOptions& options = {});
  Prepared<void> reduce_scatterv(const ConstBuffer& in, const Partition& in_parts, const Buffer& out,
                                 const Operator& op, const CallOptions& options = {});
  Prepared<void> scatter(const ConstBuffer& in, const Buffer& out, int root, const CallOptions& options = {});
  Prepared<void> scatterv(const ConstBuffer& in, const Partition& in_parts, const Buffer& out, int root,
                          const CallOptions& options = {});
  Prepared<void> all_to_all(const ConstBuffer& in, const Buffer& out, const CallOptions& options = {});
  Prepared<void> all_to_allv(const ConstBuffer& in, const Partition& in_parts, const Buffer& out,
                             const Partition& out_parts, const CallOptions& options = {});

  Prepared<void> send(const ConstBuffer& in, int peer, int tag = 0, const CallOptions& options = {});
  Prepared<Received> recv(const Buffer& out, int source, int tag = 0, const CallOptions& options = {});
  Prepared<std::vector<Received>> batch(const std::vector<Transfer>& transfers,
                                        const CallOptions& options = {});

 private:
  friend Communicator;
  explicit Preparer(std::shared_ptr<detail::Member> member) : member_(std::move(member)) {}

  std::shared_ptr<detail::Member> member_;
};

}  // namespace troupe
