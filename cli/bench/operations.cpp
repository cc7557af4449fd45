#include "cli/bench/operations.hpp"

#include <algorithm>
#include <array>
#include <troupe/error.hpp>

#include "cli/values.hpp"
#include "platform/choice.hpp"

namespace troupe::cli {
namespace {

using enum Collective;

constexpr std::array operations{
    Operation{all_reduce, Source::reduction, Portion::whole},
    Operation{reduce, Source::reduction, Portion::whole},
    Operation{broadcast, Source::root, Portion::whole},
    Operation{all_gather, Source::each_rank, Portion::whole},
    Operation{all_gatherv, Source::each_rank, Portion::whole},
    Operation{gather, Source::each_rank, Portion::whole},
    Operation{reduce_scatter, Source::reduction, Portion::own_part},
    Operation{reduce_scatterv, Source::reduction, Portion::own_part},
    Operation{scatter, Source::root, Portion::own_part},
    Operation{all_to_all, Source::each_rank, Portion::own_part},
    Operation{all_to_allv, Source::each_rank, Portion::own_part},
    Operation{barrier, Source::nobody, Portion::whole},
    Operation{send, Source::previous_rank, Portion::whole},
};

void pass_round_ring(Communicator& world, View in, View out) {
  Future<Received> received = world.recv(out, (world.rank() + world.size() - 1) % world.size());
  world.send(in, (world.rank() + 1) % world.size()).get();
  received.get();
}

}  // namespace

std::string_view Operation::name() const { return collective == send ? "send_recv" : name_of(collective); }

bool Operation::only_root_receives() const { return collective == reduce || collective == gather; }

double Operation::bus_factor(int ranks) const {
  const double remote_share = (ranks - 1.0) / ranks;
  if (collective == all_reduce) return 2 * remote_share;
  return has_parts() ? remote_share : 1;
}

void Operation::call(Communicator& world, const Arguments& arguments) const {
  const auto& [in, out, op, root, parts, options] = arguments;
  switch (collective) {
    case all_reduce: return world.all_reduce(in, out, op, options).get();
    case reduce: return world.reduce(in, out, op, root, options).get();
    case broadcast: return world.broadcast(out, root, options).get();
    case all_gather: return world.all_gather(in, out, options).get();
    case all_gatherv: return world.all_gatherv(in, out, parts, options).get();
    case gather: return world.gather(in, out, root, options).get();
    case reduce_scatter: return world.reduce_scatter(in, out, op, options).get();
    case reduce_scatterv: return world.reduce_scatterv(in, parts, out, op, options).get();
    case scatter: return world.scatter(in, out, root, options).get();
    case all_to_all: return world.all_to_all(in, out, options).get();
    case all_to_allv: return world.all_to_allv(in, parts, out, parts, options).get();
    case barrier: return world.barrier(options).get();
    case send: return pass_round_ring(world, in, out);
    default: throw Error(ErrorCode::internal, "bench cannot call " + std::string(name()));
  }
}

const Operation& find_operation(std::string_view name) {
  std::vector<std::string_view> names(operations.size());
  std::ranges::transform(operations, names.begin(), &Operation::name);
  return operations.at(parse_choice("OP", name, names));
}

}  // namespace troupe::cli
