#pragma once

#include <cuda_runtime.h>

namespace spillway::cuda {

inline constexpr unsigned kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

// Over each run of kLanes lanes, to all of them. The whole warp must call these.
template <int kLanes = kWarpSize>
__device__ float warp_sum(float value) {
#pragma unroll
  for (int gap = kLanes / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(kAllLanes, value, gap);
  return value;
}

template <int kLanes = kWarpSize>
__device__ float warp_max(float value) {
#pragma unroll
  for (int gap = kLanes / 2; gap > 0; gap /= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, gap));
  }
  return value;
}

}  // namespace spillway::cuda
