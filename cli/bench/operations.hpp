// The calls that can be timed: how to make each, and what it must produce.
#pragma once

#include <cstddef>
#include <string_view>
#include <troupe/communicator.hpp>

#include "messages/signature.hpp"

namespace troupe::cli {

/// Whose input ends up in a rank's output.
enum class DataSource { nobody, root, reduction, each_rank, previous_rank };

/// Whether each rank gets all of that input, or only the part of it that is meant for that rank.
enum class Portion { whole, own_part };

struct CallArguments {
  View in;
  View out;
  ReduceOp op;
  int root;
  /// Equal parts, for the calls that take counts.
  Partition parts;
  CallOptions options;
};

struct BenchOperation {
  [[nodiscard]] std::string_view name() const;
  /// Whether the call's largest buffer has a part for each rank.
  [[nodiscard]] bool has_parts() const {
    return source == DataSource::each_rank || portion == Portion::own_part;
  }
  [[nodiscard]] bool only_root_receives() const;
  [[nodiscard]] bool has_root() const { return source == DataSource::root || only_root_receives(); }
  /// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
  [[nodiscard]] double bus_factor(int ranks) const;
  /// Makes the call, and waits for it.
  void call(Communicator& world, const CallArguments& arguments) const;

  CallKind collective;
  DataSource source;
  Portion portion;
};

/// Throws an error that lists the names, if this is not one.
const BenchOperation& find_operation(std::string_view name);

}  // namespace troupe::cli
