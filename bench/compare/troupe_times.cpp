// Times Troupe's collectives. usage: troupe_times ordinary|window OPERATION BYTES...
#include <array>
#include <troupe/troupe.hpp>

#include "method.hpp"

int main(int argc, char** argv) {
  using bench::Floats;
  using troupe::ReduceOp;
  if (argc < 4) return 2;
  auto world = troupe::Communicator::from_env();
  bench::Library library;
  library.rank = world.rank();
  library.ranks = world.size();
  library.barrier = [&] { world.barrier().get(); };
  library.max_over_ranks = [&](double value) {
    std::array values{value};
    world.all_reduce(values, values, ReduceOp::max).get();
    return values[0];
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
  bench::print_times(library, {argv + 2, argv + argc});
}
