// The option structs that calls take as their last argument, as in `world.barrier({.timeout = 5s})`.
//
// A communicator is a group of processes, called ranks, that exchange data (communicator.hpp). The gateway is
// Troupe's message broker (gateway.hpp). The TROUPE_* names are environment variables; see docs/settings.md.
#pragma once

#include <chrono>
#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

struct CUstream_st;  // NOLINT(readability-identifier-naming): the name is CUDA's

namespace troupe {

/// The same type as `cudaStream_t` and `CUstream`.
using CudaStream = CUstream_st*;

/// Any std::chrono duration converts to this type.
using Seconds = std::chrono::duration<double>;

/// As a timeout, means no limit.
inline constexpr Seconds never{std::numeric_limits<double>::infinity()};

/// Options for one call on a `Communicator`, on a `Channel` or on a gateway's client.
struct CallOptions {
  /// The default is the communicator's timeout (`JoinOptions::timeout`). For `recv`, the probes,
  /// `Channel::wait` and a gateway's futures, the default is no limit.
  std::optional<Seconds> timeout{};
  /// Forces a collective's algorithm, such as "ring". Every rank must name the same one.
  std::string_view algorithm{};
  /// Names an item type that `DataType` lacks, such as a struct, of which ranks otherwise compare only the
  /// size. The call fails if ranks give different names. `Channel::put` and `get` must give the name that
  /// was passed to `Communicator::allocate`.
  std::string_view type_name{};
  /// For a collective or a message on GPU memory (`on_gpu`). The call starts after the stream's earlier work,
  /// and the stream's later work sees its result, whether or not the program waits for the future. If this is
  /// not set, such a call uses CUDA's default stream. docs/gpu.md has the rules.
  std::optional<CudaStream> stream{};
  /// A send finishes only once a receive has matched its message, however small that is.
  bool synchronous = false;
  /// A receive whose message is too large takes the message, stores the items that fit, and sets
  /// `Received::truncated`. Otherwise such a receive fails, and leaves the message.
  bool truncate = false;
  /// `Future::cancel` withdraws a send that has not finished, unless a receive or a matched probe has matched
  /// its message. The peer's program need not make any call for that.
  bool cancellable = false;
};

/// Options for `Communicator::shrink`, which makes a communicator of the ranks that survived a failure.
struct ShrinkOptions {
  /// The default is the communicator's timeout.
  std::optional<Seconds> timeout{};
  /// Normally the survivors continue only if they outnumber the ranks that are unreachable but may still be
  /// alive. This turns that rule off, at the risk that both sides of a network partition continue.
  bool allow_minority = false;
};

/// Options for `Communicator::grow`, which adds new processes to a running job.
struct GrowOptions {
  /// The default is the communicator's timeout.
  std::optional<Seconds> timeout{};
  /// The address where rank 0 listens for the old and the new ranks, such as "HOST:PORT". The default is the
  /// address at which the job's ranks last joined, or else TROUPE_ROOT or the launcher's address.
  std::string root{};
};

/// Options for joining a job. A field that is set overrides the environment variable named beside it.
struct JoinOptions {
  /// Limits the join, and is the default limit of later calls.
  std::optional<Seconds> timeout{};  // TROUPE_TIMEOUT
  /// The ways of moving data, in order of preference, as in "shm,tcp".
  std::optional<std::string> transport{};  // TROUPE_TRANSPORT
  /// A text that every rank must know in order to join.
  std::optional<std::string> secret{};  // TROUPE_SECRET
  /// Makes every reduction combine the inputs in rank order, whatever its size, so that floating-point
  /// results do not depend on the algorithm. Communicators from `split` inherit this setting.
  bool strict = false;
  /// How many sends to one peer may wait for their receives on one communicator. One more fails with `limit`.
  /// Communicators that derive from this one inherit the setting.
  std::size_t max_waiting_sends = 65'536;
  /// How many bytes of messages of up to 8 KiB a peer may have to buffer for this rank on one communicator,
  /// beyond the usual 1 MiB. Sends within that finish without waiting for their receives. It is inherited
  /// too.
  std::size_t small_message_buffer = 0;
};

}  // namespace troupe
