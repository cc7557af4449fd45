// Trains a small network to predict a file's next byte, with a replica on every rank:
//
//   troupe run -n 4 -- troupe-train FILE [STEPS]
//
// Each rank draws its own examples. A layer's gradient is averaged while the next layer's is being computed.
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <system_error>
#include <troupe/troupe.hpp>

#include "../arguments.hpp"
#include "layer.hpp"

namespace {

constexpr std::size_t byte_values = 256;
constexpr std::size_t context_bytes = 4;
constexpr std::size_t hidden_width = 128;
constexpr std::size_t examples_per_rank = 64;
constexpr float learning_rate = 0.5F;
constexpr int default_steps = 1000;
constexpr int reports = 10;

using Model = std::vector<Layer>;

struct Examples {
  Batch contexts;  // one-hot
  std::vector<unsigned char> next_bytes;
};

std::string read_text(const std::string& path) {
  if (std::filesystem::is_directory(path)) throw std::runtime_error(path + " is a directory");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot read " + path);
  std::string text(std::istreambuf_iterator<char>(file), {});
  if (text.empty()) throw std::runtime_error(path + " is empty, so there is nothing to learn");
  return text;
}

Examples draw_examples(const std::string& text, std::mt19937& random) {
  Examples examples{Batch(examples_per_rank * context_bytes * byte_values), {}};
  std::uniform_int_distribution<std::size_t> position(0, text.size() - 1);
  for (std::size_t example = 0; example < examples_per_rank; ++example) {
    const std::size_t at = position(random);
    examples.next_bytes.push_back(text[at]);
    for (std::size_t back = 0; back < std::min(context_bytes, at); ++back) {
      const auto byte = static_cast<unsigned char>(text[at - back - 1]);
      examples.contexts[(example * context_bytes + back) * byte_values + byte] = 1;
    }
  }
  return examples;
}

// Gives this rank's loss.
float train_step(troupe::Communicator& world, Model& model, Examples examples) {
  std::vector<Batch> activations;
  activations.push_back(std::move(examples.contexts));
  for (const Layer& layer : model) activations.push_back(layer.forward(activations.back()));
  Batch slope = std::move(activations.back());
  const float loss = cross_entropy(slope, examples.next_bytes);

  std::vector<troupe::Future<void>> averaged(model.size());
  for (std::size_t i = model.size(); i-- > 0;) {
    slope = model[i].backward(activations[i], slope);
    // This returns at once, and the average proceeds during the next turn of the loop.
    averaged[i] = world.all_reduce(model[i].gradient, model[i].gradient, troupe::ReduceOp::avg);
  }
  for (std::size_t i = model.size(); i-- > 0;) {
    averaged[i].get();
    model[i].descend(learning_rate);
  }
  return loss;
}

// Every rank gets the same bits from a reduction, so replicas never drift apart.
void check_replicas(troupe::Communicator& world, const Model& model) {
  std::array differing{0};
  for (const Layer& layer : model) {
    std::vector<float> first = layer.weights;
    world.broadcast(first, 0).get();
    if (std::memcmp(first.data(), layer.weights.data(), first.size() * sizeof(float)) != 0) differing = {1};
  }
  world.all_reduce(differing, differing, troupe::ReduceOp::sum).get();
  if (differing[0] != 0)
    throw std::runtime_error(std::to_string(differing[0]) + " replicas differ from rank 0's");
}

void train(troupe::Communicator& world, const std::string& text, int steps) {
  std::mt19937 random(world.rank());
  Model model{Layer(context_bytes * byte_values, hidden_width, random),
              Layer(hidden_width, hidden_width, random), Layer(hidden_width, byte_values, random)};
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
