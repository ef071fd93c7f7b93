#pragma once

#include <cstddef>

// Hyper-connections: a token's residual is several streams side by side. A layer reads a weighted
// sum of them, and they are mixed as its result is added.
namespace spillway {

inline constexpr size_t kResidualStreams = 4;

// Where the parts of a token's weights start: pre[j], post[k] and mix[j][k].
inline constexpr size_t kPreWeights = 0;
inline constexpr size_t kPostWeights = kResidualStreams;
inline constexpr size_t kMixWeights = 2 * kResidualStreams;
inline constexpr size_t kStreamWeights = kMixWeights + kResidualStreams * kResidualStreams;

// With z = logit * the scale of its part + its base:
//   pre  = sigmoid(z) + epsilon
//   post = 2 * sigmoid(z)
//   mix  = the softmax of each row of z, + epsilon; then its columns are divided by their sums +
//          epsilon, and rounds - 1 times more its rows and then its columns
// Rows that are only kResidualStreams wide have `pre` alone.
struct StreamRule {
  const float* scales = nullptr;  // one for each part
  const float* bases = nullptr;   // one for each weight
  float epsilon = 0;
  size_t rounds = 0;
};

}  // namespace spillway
