// The operations that `troupe bench` can time. Each entry says whose input ends up in a rank's output. The
// benchmark derives the buffer sizes and the expected results from that.
#pragma once

#include <cstddef>
#include <string_view>
#include <troupe/communicator.hpp>

#include "messages/signature.hpp"

namespace troupe::cli {

/// Whose input ends up in a rank's output.
enum class DataSource {
  nobody,        // a barrier
  root,          // the root's input, as in a broadcast
  reduction,     // all inputs combined, as in an all-reduce
  prefix,        // the inputs of the lower ranks combined, as in a scan
  each_rank,     // all inputs side by side, as in an all-gather
  previous_rank  // "send_recv", in which the ranks form a ring
};

/// Whether a rank receives the whole of that input, as in a broadcast, or only its own part, as in a scatter.
/// An all-to-all, for example, is `DataSource::each_rank` with `own_part`.
enum class Portion { whole, own_part };

/// The arguments for any of the operations. Each operation uses only those that it needs.
struct CallArguments {
  View in;
  View out;
  ReduceOp op;
  int root;
  /// The element count for each rank, for calls such as `all_gatherv`. The counts are all equal.
  Partition parts;
  CallOptions options;
};

/// One operation that can be timed: a collective, or `CallKind::send` for "send_recv", in which each rank
/// sends to the next.
struct BenchOperation {
  [[nodiscard]] std::string_view name() const;
  /// Whether the call's largest buffer has a part for each rank.
  [[nodiscard]] bool has_parts() const {
    return source == DataSource::each_rank || portion == Portion::own_part;
  }
  [[nodiscard]] bool reduces() const {
    return source == DataSource::reduction || source == DataSource::prefix;
  }
  [[nodiscard]] bool only_root_receives() const;
  [[nodiscard]] bool has_root() const { return source == DataSource::root || only_root_receives(); }
  /// The factor that converts algorithm bandwidth (size over time) to bus bandwidth, as nccl-tests defines
  /// it. Bus bandwidth is the rate on each link, so it can be compared across collectives and numbers of
  /// ranks.
  [[nodiscard]] double bus_factor(int ranks) const;
  /// Makes the call, and waits until it has finished.
  void call(Communicator& world, const CallArguments& arguments) const;

  CallKind collective;
  DataSource source;
  Portion portion;
};

/// Looks an operation up by name. An unknown name throws a usage error that lists the valid names.
const BenchOperation& find_operation(std::string_view name);

}  // namespace troupe::cli
