// A fully connected layer of a neural network, and a loss function. This is plain local code that does not
// use Troupe.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <random>
#include <span>
#include <vector>

/// One vector for each example of a batch, stored one after another.
using Batch = std::vector<float>;

/// The layer ignores inputs that are not positive. That applies a ReLU to them, and also makes one-hot inputs
/// cheap.
struct Layer {
  Layer(std::size_t input_width, std::size_t output_width, std::mt19937& random)
      : inputs(input_width),
        outputs(output_width),
        weights((inputs + 1) * outputs),
        gradient(weights.size()) {
    std::normal_distribution<float> initial(0, std::sqrt(2.0F / static_cast<float>(inputs)));
    std::generate_n(weights.begin(), inputs * outputs, [&] { return initial(random); });
  }

  [[nodiscard]] Batch forward(const Batch& in) const {
    const std::size_t examples = in.size() / inputs;
    Batch out(examples * outputs);
    for (std::size_t example = 0; example < examples; ++example) {
      float* sum = &out[example * outputs];
      add_scaled(sum, 1, &weights[inputs * outputs]);
      for (std::size_t i = 0; i < inputs; ++i) {
        if (const float x = in[example * inputs + i]; x > 0) add_scaled(sum, x, &weights[i * outputs]);
      }
    }
    return out;
  }

  /// Backpropagates. Given the loss's derivative with respect to the output (`out_slope`), it sets
  /// `gradient`, and returns the derivative with respect to the input.
  Batch backward(const Batch& in, const Batch& out_slope) {
    std::ranges::fill(gradient, 0.0F);
    Batch in_slope(in.size());
    for (std::size_t example = 0; example < in.size() / inputs; ++example) {
      const float* slope = &out_slope[example * outputs];
      add_scaled(&gradient[inputs * outputs], 1, slope);
      for (std::size_t i = 0; i < inputs; ++i) {
        const float x = in[example * inputs + i];
        if (x <= 0) continue;
        add_scaled(&gradient[i * outputs], x, slope);
        in_slope[example * inputs + i] =
            std::transform_reduce(slope, slope + outputs, &weights[i * outputs], 0.0F);
      }
    }
    return in_slope;
  }

  /// Takes one step of gradient descent, with the learning rate `rate`.
  void descend(float rate) {
    for (std::size_t i = 0; i < weights.size(); ++i) weights[i] -= rate * gradient[i];
  }

  /// Adds `scale` times `row` to `sum`. Both have `outputs` elements.
  void add_scaled(float* sum, float scale, const float* row) const {
    for (std::size_t i = 0; i < outputs; ++i) sum[i] += scale * row[i];
  }

  std::size_t inputs;
  std::size_t outputs;
  /// A row of `outputs` weights for each input, followed by a row of biases.
  std::vector<float> weights;
  /// The loss's derivative with respect to each weight, from the latest `backward`.
  std::vector<float> gradient;
};

/// `scores` has a row of logits for each example, and `targets` has each example's correct class. Returns the
/// mean softmax cross-entropy in nats, and overwrites `scores` with the loss's derivative with respect to
/// them.
inline float cross_entropy(Batch& scores, const std::vector<unsigned char>& targets) {
  const std::size_t classes = scores.size() / targets.size();
  const auto examples = static_cast<float>(targets.size());
  float loss = 0;
  for (std::size_t example = 0; example < targets.size(); ++example) {
    const std::span row(&scores[example * classes], classes);
    const float top = std::ranges::max(row);
    loss += top - row[targets[example]];
    for (float& score : row) score = std::exp(score - top);
    const float sum = std::reduce(row.begin(), row.end());
    loss += std::log(sum);
    for (float& score : row) score /= sum * examples;
    row[targets[example]] -= 1 / examples;
  }
  return loss / examples;
}
