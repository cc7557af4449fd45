// A fully connected layer. Nothing here knows that there are other ranks.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <random>
#include <span>
#include <vector>

/// A batch of vectors, end to end.
using Batch = std::vector<float>;

/// Reads only its positive inputs. That is a ReLU, and it also makes a one-hot input cheap.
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

  /// Sets `gradient` from the loss's slope at the output, and gives its slope at the input.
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

  void descend(float rate) {
    for (std::size_t i = 0; i < weights.size(); ++i) weights[i] -= rate * gradient[i];
  }

  void add_scaled(float* sum, float scale, const float* row) const {
    for (std::size_t i = 0; i < outputs; ++i) sum[i] += scale * row[i];
  }

  std::size_t inputs;
  std::size_t outputs;
  /// A row for each input, and a last one of biases.
  std::vector<float> weights;
  std::vector<float> gradient;
};

/// Gives the mean cross-entropy in nats, and turns `scores` into its slope.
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
