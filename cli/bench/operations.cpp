#include "cli/bench/operations.hpp"

#include <algorithm>
#include <array>
#include <troupe/error.hpp>

#include "cli/values.hpp"
#include "platform/text/choice.hpp"

namespace troupe::cli {
namespace {

using enum CallKind;

constexpr std::array operations{
    BenchOperation{all_reduce, DataSource::reduction, Portion::whole},
    BenchOperation{reduce, DataSource::reduction, Portion::whole},
    BenchOperation{scan, DataSource::prefix, Portion::whole},
    BenchOperation{exclusive_scan, DataSource::prefix, Portion::whole},
    BenchOperation{broadcast, DataSource::root, Portion::whole},
    BenchOperation{all_gather, DataSource::each_rank, Portion::whole},
    BenchOperation{all_gatherv, DataSource::each_rank, Portion::whole},
    BenchOperation{gather, DataSource::each_rank, Portion::whole},
    BenchOperation{gatherv, DataSource::each_rank, Portion::whole},
    BenchOperation{reduce_scatter, DataSource::reduction, Portion::own_part},
    BenchOperation{reduce_scatterv, DataSource::reduction, Portion::own_part},
    BenchOperation{scatter, DataSource::root, Portion::own_part},
    BenchOperation{scatterv, DataSource::root, Portion::own_part},
    BenchOperation{all_to_all, DataSource::each_rank, Portion::own_part},
    BenchOperation{all_to_allv, DataSource::each_rank, Portion::own_part},
    BenchOperation{barrier, DataSource::nobody, Portion::whole},
    BenchOperation{send, DataSource::previous_rank, Portion::whole},
};

void send_around_ring(Communicator& world, View in, View out) {
  Future<Received> received = world.recv(out, (world.rank() + world.size() - 1) % world.size());
  world.send(in, (world.rank() + 1) % world.size()).get();
  received.get();
}

}  // namespace

std::string_view BenchOperation::name() const {
  return collective == send ? "send_recv" : name_of(collective);
}

bool BenchOperation::only_root_receives() const {
  return collective == reduce || collective == gather || collective == gatherv;
}

double BenchOperation::bus_factor(int ranks) const {
  const double remote_share = (ranks - 1.0) / ranks;
  if (collective == all_reduce) return 2 * remote_share;
  return has_parts() ? remote_share : 1;
}

void BenchOperation::call(Communicator& world, const CallArguments& arguments) const {
  const auto& [in, out, op, root, parts, options] = arguments;
  switch (collective) {
    case all_reduce: return world.all_reduce(in, out, op, options).get();
    case reduce: return world.reduce(in, out, op, root, options).get();
    case scan: return world.scan(in, out, op, options).get();
    case exclusive_scan: return world.exclusive_scan(in, out, op, options).get();
    case gatherv: return world.gatherv(in, out, parts, root, options).get();
    case scatterv: return world.scatterv(in, parts, out, root, options).get();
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
    case send: return send_around_ring(world, in, out);
    default: throw Error(ErrorCode::internal, "bench cannot call " + std::string(name()));
  }
}

const BenchOperation& find_operation(std::string_view name) {
  std::vector<std::string_view> names(operations.size());
  std::ranges::transform(operations, names.begin(), &BenchOperation::name);
  return operations.at(parse_choice("OP", name, names));
}

}  // namespace troupe::cli
