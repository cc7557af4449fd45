// Trains the same network as troupe-train, and keeps going while ranks are killed and restarted:
//
//   troupe run -n 4 -- sh -c 'troupe-elastic FILE || troupe-elastic --rejoin FILE'
#include <unistd.h>

#include <cstdio>
#include <string_view>
#include <troupe/troupe.hpp>

#include "../arguments.hpp"
#include "../train/model.hpp"

namespace {

using troupe::Communicator;

struct Replica {
  Model model;
  /// The number of steps done, or -1 in a process that has just joined and has no weights yet.
  int step = -1;
  /// The number of ranks that the job started with, and grows back to.
  int full_size = 0;
};

// Gives every rank the weights of the replica that has done the most steps. A failure may have left the
// replicas a step apart.
void catch_up(Communicator& world, Replica& replica) {
  std::vector<int> steps(world.size(), replica.step);
  world.all_gather({&steps[world.rank()], 1, troupe::DataType::int32}, steps).get();
  const auto furthest = static_cast<int>(std::ranges::max_element(steps) - steps.begin());
  if (steps[furthest] < 0) throw std::runtime_error("every rank that held the model has died");

  // Receive into a copy, because a call that fails leaves its buffer with undefined contents.
  Model model = replica.model;
  std::array full_size{replica.full_size};
  for (Layer& layer : model) world.broadcast(layer.weights, furthest).get();
  world.broadcast(full_size, furthest).get();
  replica = {std::move(model), steps[furthest], full_size[0]};
  if (world.rank() == 0) std::printf("step %6d  on %d ranks\n", replica.step, world.size());
}

/// Trains until `steps` are done, and returns true. Returns false earlier if `grown` has finished on any
/// rank, so that all ranks move to the grown communicator at the same step.
bool train(Communicator& world, Replica& replica, const std::string& text, int steps,
           const troupe::Future<Communicator>& grown) {
  std::mt19937 random(std::random_device{}());
  while (replica.step < steps) {
    std::array loss{train_step(world, replica.model, draw_examples(text, random))};
    ++replica.step;
    if (replica.step == steps || replica.step % std::max(steps / reports, 1) == 0) {
      world.all_reduce(loss, loss, troupe::ReduceOp::avg).get();
      check_replicas(world, replica.model);
      if (world.rank() == 0) std::printf("step %6d  loss %.4f\n", replica.step, loss[0]);
    }
    if (!grown.valid()) continue;
    std::array ready{grown.ready() ? 1 : 0};
    world.all_reduce(ready, ready, troupe::ReduceOp::max).get();
    if (ready[0] != 0) return false;
  }
  check_replicas(world, replica.model);
  return true;
}

// Returns the grown communicator if a rank has joined, and otherwise shrinks to the survivors. A grow
// succeeds on all ranks or on none, so all ranks take the same branch.
Communicator regroup(Communicator& world, troupe::Future<Communicator> grown) {
  try {
    if (grown.valid()) return grown.get();
  } catch (const troupe::Error& error) {
    if (world.rank() == 0) std::printf("nobody joined: %s\n", error.what());
  }
  return world.shrink().get();
}

void run(bool rejoin, const std::string& text, int steps) {
  Communicator world = rejoin ? Communicator::from_running_job() : Communicator::from_env();
  std::printf("process %d is rank %d\n", getpid(), world.rank());
  std::mt19937 random(world.rank());
  Replica replica{make_model(random), rejoin ? -1 : 0, world.size()};
  while (true) {
    troupe::Future<Communicator> grown;
    try {
      catch_up(world, replica);
      if (world.size() < replica.full_size) grown = world.grow(1, {.timeout = troupe::never});
      if (train(world, replica, text, steps, grown)) break;
    } catch (const troupe::Error& error) {
      std::fprintf(stderr, "troupe-elastic: going on after this: %s\n", error.what());
    }
    world = regroup(world, std::move(grown));
  }
  if (world.rank() == 0) std::printf("identical replicas: %d\n", world.size());
  world.close();
}

}  // namespace

int main(int argc, char** argv) {
  const bool rejoin = argc > 1 && std::string_view(argv[1]) == "--rejoin";
  const std::vector<std::string> words(argv + (rejoin ? 2 : 1), argv + argc);
  if (words.empty() || words.size() > 2 || words[0].starts_with('-')) {
    std::fputs("usage: troupe run -n N -- troupe-elastic [--rejoin] FILE [STEPS]\n", stderr);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  try {
    run(rejoin, read_text(words[0]), words.size() == 2 ? parse_positive("STEPS", words[1]) : default_steps);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "troupe-elastic: %s\n", error.what());
    return 1;
  }
}
