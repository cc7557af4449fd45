// Times Troupe's collectives, and its patterns of calls. usage: troupe_times ordinary|window OPERATION
// BYTES...
#include <troupe/troupe.hpp>

#include "patterns.hpp"

namespace {

using bench::Floats;
using troupe::ReduceOp;

struct PatternCalls {
  void send(Floats in, int peer) { world.send(in, peer).get(); }
  void recv(Floats out, int peer) { world.recv(out, peer).get(); }
  void sum(Floats both) { world.all_reduce(both, both, ReduceOp::sum).get(); }
  void start_send(Floats in, int peer, int tag) { others.push_back(world.send(in, peer, tag)); }
  void start_recv(Floats out, int peer, int tag) { receives.push_back(world.recv(out, peer, tag)); }
  void start_sum(Floats in, Floats out) { others.push_back(world.all_reduce(in, out, ReduceOp::sum)); }
  void wait_all() {
    for (auto& future : others) future.get();
    for (auto& future : receives) future.get();
    others.clear();
    receives.clear();
  }

  troupe::Communicator& world;
  std::vector<troupe::Future<troupe::Received>> receives{};
  std::vector<troupe::Future<void>> others{};
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  auto world = troupe::Communicator::from_env();
  bench::Library library;
  library.rank = world.rank();
  library.ranks = world.size();
  library.barrier = [&] { world.barrier().get(); };
  library.max_over_ranks = [&](double value) {
    world.all_reduce(value, value, ReduceOp::max).get();
    return value;
  };
  library.calls["all_reduce"] = [&](Floats in, Floats out) {
    world.all_reduce(in, out, ReduceOp::sum).get();
  };
  library.calls["broadcast"] = [&](Floats in, Floats) { world.broadcast(in, 0).get(); };
  library.calls["all_gather"] = [&](Floats in, Floats out) { world.all_gather(in, out).get(); };
  library.calls["reduce_scatter"] = [&](Floats in, Floats out) {
    world.reduce_scatter(in, out, ReduceOp::sum).get();
  };
  library.calls["all_to_all"] = [&](Floats in, Floats out) { world.all_to_all(in, out).get(); };
  if (std::string(argv[1]) == "window") {
    library.allocate = [&](std::size_t count) {
      const auto window = std::make_shared<troupe::Window<float>>(world.allocate<float>(count).get());
      return std::shared_ptr<float>(window, window->data());
    };
  }
  bench::print_times(library, PatternCalls{world}, {argv + 2, argv + argc});
}
