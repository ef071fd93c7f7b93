#pragma once

#include <cuda_runtime.h>

#include <cmath>

namespace spillway::cuda {

// The quick division is good to two units in the last place, and gives 0 for a huge divisor.
__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + expf(-x)); }
__device__ inline float silu(float x) { return x * sigmoid(x); }
__device__ inline float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }

// Unlike fminf and fmaxf, it lets a NaN through.
__device__ inline float clamped(float x, float low, float high) {
  if (x < low) return low;
  return x > high ? high : x;
}

__device__ inline float swiglu(float gate, float up, float limit) {
  return silu(gate > limit ? limit : gate) * clamped(up, -limit, limit);
}

}  // namespace spillway::cuda
