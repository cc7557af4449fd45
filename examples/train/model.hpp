// The neural network of the examples troupe-train and troupe-elastic. It predicts each byte of a text from
// the `context_bytes` bytes before it. Every rank has a replica of the network, and the ranks average their
// gradients in each step.
#pragma once

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <system_error>
#include <troupe/troupe.hpp>

#include "layer.hpp"

inline constexpr std::size_t byte_values = 256;
inline constexpr std::size_t context_bytes = 4;
inline constexpr std::size_t hidden_width = 128;
inline constexpr std::size_t examples_per_rank = 64;
inline constexpr float learning_rate = 0.5F;
inline constexpr int default_steps = 1000;
/// How many times the loss is printed during a run.
inline constexpr int reports = 10;

using Model = std::vector<Layer>;

/// One rank's batch: for each example, the preceding bytes in one-hot form, and the byte to predict.
struct Examples {
  Batch contexts;
  std::vector<unsigned char> next_bytes;
};

inline Model make_model(std::mt19937& random) {
  return {Layer(context_bytes * byte_values, hidden_width, random), Layer(hidden_width, hidden_width, random),
          Layer(hidden_width, byte_values, random)};
}

inline std::string read_text(const std::string& path) {
  if (std::filesystem::is_directory(path)) throw std::runtime_error(path + " is a directory");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot read " + path);
  constexpr std::size_t max_bytes = 128U << 20;
  std::string text;
  std::string block(64U << 10, '\0');
  while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
    if (text.size() + file.gcount() > max_bytes) throw std::runtime_error(path + " is larger than 128 MiB");
    text.append(block, 0, file.gcount());
  }
  if (file.bad()) throw std::system_error(errno, std::generic_category(), "cannot read " + path);
  if (text.empty()) throw std::runtime_error(path + " is empty, so there is nothing to learn");
  return text;
}

inline Examples draw_examples(const std::string& text, std::mt19937& random) {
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

// Runs one training step, which all ranks must do together. Returns the loss on this rank's examples.
inline float train_step(troupe::Communicator& world, Model& model, Examples examples) {
  std::vector<Batch> activations;
  activations.push_back(std::move(examples.contexts));
  for (const Layer& layer : model) activations.push_back(layer.forward(activations.back()));
  Batch slope = std::move(activations.back());
  const float loss = cross_entropy(slope, examples.next_bytes);

  std::vector<troupe::Future<void>> averaged(model.size());
  for (std::size_t i = model.size(); i-- > 0;) {
    slope = model[i].backward(activations[i], slope);
    // The call returns at once, so the all-reduce runs while the loop computes the next gradient.
    averaged[i] = world.all_reduce(model[i].gradient, model[i].gradient, troupe::ReduceOp::avg);
  }
  for (std::size_t i = model.size(); i-- > 0;) {
    averaged[i].get();
    model[i].descend(learning_rate);
  }
  return loss;
}

// Throws on every rank if any replica's weights differ from rank 0's. They never should, because an
// all-reduce gives every rank exactly the same bits.
inline void check_replicas(troupe::Communicator& world, const Model& model) {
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
