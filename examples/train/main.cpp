// Trains a small network to predict a file's next byte, with a replica on every rank:
//
//   troupe run -n 4 -- troupe-train FILE [STEPS]
//
// Each rank draws its own examples. One layer's gradient is averaged while the next gradient is computed.
#include <cstdio>
#include <troupe/troupe.hpp>

#include "../arguments.hpp"
#include "model.hpp"

namespace {

void train(troupe::Communicator& world, const std::string& text, int steps) {
  std::mt19937 random(world.rank());
  Model model = make_model(random);
  for (Layer& layer : model) world.broadcast(layer.weights, 0).get();

  std::vector<float> losses;
  for (int done = 0; done < steps;) {
    losses.push_back(train_step(world, model, draw_examples(text, random)));
    ++done;
    if (done != 1 && done != steps && done % std::max(steps / reports, 1) != 0) continue;
    std::array loss{std::reduce(losses.begin(), losses.end()) / static_cast<float>(losses.size())};
    losses.clear();
    world.all_reduce(loss, loss, troupe::ReduceOp::avg).get();
    check_replicas(world, model);
    if (world.rank() == 0) std::printf("step %6d  loss %.4f\n", done, loss[0]);
    std::fflush(stdout);
  }
  if (world.rank() == 0) std::printf("identical replicas: %d\n", world.size());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3 || argv[1][0] == '-') {
    std::fputs("usage: troupe run -n N -- troupe-train FILE [STEPS]\n", stderr);
    return 2;
  }
  try {
    const int steps = argc == 3 ? parse_positive("STEPS", argv[2]) : default_steps;
    const std::string text = read_text(argv[1]);
    auto world = troupe::Communicator::from_env();
    train(world, text, steps);
    world.close();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "troupe-train: %s\n", error.what());
    return 1;
  }
}
