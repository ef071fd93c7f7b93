#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>

namespace spillway::cuda {

// Consecutive inputs of one row, in a thread's registers.
inline constexpr unsigned kInputRunValues = 16;
using InputRun = std::array<float4, kInputRunValues / 4>;

// `at` is a multiple of four. From `width` on, the values are zeros.
__device__ inline InputRun load_input_run(const float* row, uint32_t at, uint32_t width) {
  InputRun run;
  if (at + kInputRunValues <= width && reinterpret_cast<uintptr_t>(row) % sizeof(float4) == 0) {
#pragma unroll
    for (uint32_t i = 0; i < run.size(); ++i) {
      run[i] = __ldca(reinterpret_cast<const float4*>(row + at) + i);
    }
    return run;
  }
  const auto next = [&] { return at++ < width ? __ldca(row + at - 1) : 0.0F; };
#pragma unroll
  for (float4& quad : run) quad = {next(), next(), next(), next()};
  return run;
}

}  // namespace spillway::cuda
