#pragma once

#include <cuda_runtime.h>

#include <cfloat>
#include <cmath>
#include <numbers>

namespace spillway::cuda {

// Takes a score to base 2.
inline constexpr float kLog2E = std::numbers::log2e_v<float>;

// How far a softmax has got. A key's weight is 2 ^ (score - level).
struct Softmax {
  // Finite, so that a query that has seen no key yet needs no special case.
  float level = -FLT_MAX;
  float total = 0;

  // Returns the factor for whatever was summed at the old level.
  __device__ float raise_to(float at_least) {
    const float old = level;
    level = fmaxf(old, at_least);
    const float factor = exp2f(old - level);
    total *= factor;
    return factor;
  }
};

// One column of a weighted mean, over some of its terms.
struct PartialSum {
  Softmax softmax;
  float sum = 0;

  __device__ void add(const PartialSum& other) {
    sum *= softmax.raise_to(other.softmax.level);
    const float factor = exp2f(other.softmax.level - softmax.level);
    softmax.total += other.softmax.total * factor;
    sum += other.sum * factor;
  }
};

}  // namespace spillway::cuda
