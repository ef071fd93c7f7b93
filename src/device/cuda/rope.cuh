#pragma once

#include <cuda_runtime.h>

#include <numbers>

#include "device/cuda/sequences.cuh"
#include "device/operands.h"

namespace spillway::cuda {

// angle / pi, less whole turns. Angles reach the millions, where sinf goes through local memory.
__device__ inline float half_turns(float angle) {
  constexpr auto kHigh = static_cast<float>(std::numbers::inv_pi);
  constexpr auto kLow = static_cast<float>(std::numbers::inv_pi - kHigh);
  const float whole = 2 * rintf(angle * (kHigh / 2));
  return fmaf(angle, kLow, fmaf(angle, kHigh, -whole));
}

// Applies RoPE to one pair of a head of the sequence's `row`.
__device__ inline void rotate_pair(float* head, unsigned pair, float frequency, const Rope& rope,
                                   const LaunchSequence& sequence, size_t row) {
  const size_t position = sequence.position + (row - sequence.first_row) * rope.step;
  const bool adjacent = rope.pairing == Rope::Pairing::kAdjacent;
  float* first = head + rope.first + (adjacent ? 2 * pair : pair);
  float* second = first + (adjacent ? 1 : rope.pairs);
  const float2 old{*first * rope.magnitude, *second * rope.magnitude};

  // The angle is rounded to F32, as it was in training.
  const float angle = static_cast<float>(position) * frequency;
  float sin = 0;
  float cos = 0;
  sincospif(half_turns(rope.backwards ? -angle : angle), &sin, &cos);
  *first = old.x * cos - old.y * sin;
  *second = old.y * cos + old.x * sin;
}

}  // namespace spillway::cuda
