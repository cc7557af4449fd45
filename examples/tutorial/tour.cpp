// The tutorial's steps on futures, messages, splits and windows. The program's argument chooses the step to
// run.
#include <cstdio>
#include <map>
#include <numeric>
#include <string_view>
#include <troupe/troupe.hpp>
#include <vector>

namespace {

void overlap(troupe::Communicator& world) {
  std::vector<std::vector<float>> layers(3, std::vector<float>(1 << 16));
  std::vector<troupe::Future<void>> averages;
  for (std::vector<float>& layer : layers) {
    std::iota(layer.begin(), layer.end(), world.rank());  // computes while the earlier layers travel
    averages.push_back(world.all_reduce(layer, layer, troupe::ReduceOp::avg));
  }
  troupe::when_all(std::move(averages)).get();
  if (world.rank() == 0) std::printf("the last layer starts with %g, %g\n", layers[2][0], layers[2][1]);
}

void messages(troupe::Communicator& world) {
  const int tag = 7;
  const std::vector<int> out(world.rank() + 1, 42);
  std::vector<int> in(world.size());
  troupe::Future<troupe::Received> arrival = world.recv(in, troupe::any_source, tag);
  world.send(out, (world.rank() + 1) % world.size(), tag).get();
  const troupe::Received got = arrival.get();
  if (world.rank() == 0) std::printf("rank %d sent %zu numbers\n", got.source, got.count);
}

void split(troupe::Communicator& world) {
  troupe::Communicator half = world.split(/*color=*/world.rank() % 2, /*key=*/0).get();
  std::vector<int> sum{world.rank()};
  half.all_reduce(sum, sum, troupe::ReduceOp::sum).get();
  if (world.rank() == 1) std::printf("the %d odd ranks add up to %d\n", half.size(), sum[0]);
  half.close();
}

void window(troupe::Communicator& world) {
  troupe::Window<int> inbox = world.allocate<int>(2).get();
  troupe::Channel next = world.channel(inbox, (world.rank() + 1) % world.size()).get();
  troupe::Channel previous = world.channel(inbox, (world.rank() + world.size() - 1) % world.size()).get();
  const std::vector<int> gift{100 + world.rank()};
  next.put_and_signal(gift, next.remote().at(1)).get();
  previous.wait().get();
  if (world.rank() == 0) std::printf("the window holds %d, %d\n", inbox[0], inbox[1]);
  world.barrier().get();  // no rank frees its window while a peer may use it
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string_view, void (*)(troupe::Communicator&)> steps{
      {"overlap", overlap}, {"messages", messages}, {"split", split}, {"window", window}};
  if (argc != 2 || !steps.contains(argv[1])) {
    std::fputs("usage: tour overlap|messages|split|window\n", stderr);
    return 2;
  }
  auto world = troupe::Communicator::from_env();
  steps.at(argv[1])(world);
  world.close();
}
