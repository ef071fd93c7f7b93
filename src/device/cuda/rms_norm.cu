#include <algorithm>
#include <array>

#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kWarps = RowSpread::kThreads / kWarpSize;

// Over the threads of one row, to all of them.
__device__ float row_sum(float value, RowSpread spread) {
  value = warp_sum(value);
  if (spread.lanes() == kWarpSize) return value;
  auto* warp_sums = shared_memory<float>();
  if (threadIdx.x % kWarpSize == 0) warp_sums[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  const float* of_row = warp_sums + (threadIdx.x - spread.lane()) / kWarpSize;
  float sum = 0;
  for (unsigned warp = 0; warp < spread.lanes() / kWarpSize; ++warp) sum += of_row[warp];
  return sum;
}

// Each thread keeps its first kKept values and their weights in registers, so that a row that they
// cover waits for memory only once.
template <unsigned kKept>
__global__ void __launch_bounds__(RowSpread::kThreads)
    normalize(Rows x, const float* weight, float epsilon, Rows out, RowSpread spread) {
  follow_earlier_kernels();
  // Threads past the last row stay, for the barrier.
  const bool idle = spread.row() >= x.count;
  const unsigned width = idle ? 0 : x.width;
  const float* from = x.row(idle ? 0 : spread.row());
  float* to = out.row(idle ? 0 : spread.row());
  const unsigned rest = kKept * spread.lanes() + spread.lane();
  const auto weight_of = [&](unsigned column) { return weight ? weight[column] : 1; };

  std::array<float, kKept> weighted;
  float squares = 0;
#pragma unroll
  for (unsigned i = 0; i < kKept; ++i) {
    const unsigned column = i * spread.lanes() + spread.lane();
    const float value = column < width ? from[column] : 0;
    weighted[i] = value * (column < width ? weight_of(column) : 0);
    squares += value * value;
  }
  for (unsigned column = rest; column < width; column += spread.lanes()) {
    squares += from[column] * from[column];
  }

  const float factor = rsqrtf(row_sum(squares, spread) / static_cast<float>(x.width) + epsilon);
#pragma unroll
  for (unsigned i = 0; i < kKept; ++i) {
    const unsigned column = i * spread.lanes() + spread.lane();
    if (column < width) to[column] = weighted[i] * factor;
  }
  for (unsigned column = rest; column < width; column += spread.lanes()) {
    to[column] = from[column] * weight_of(column) * factor;
  }
}

}  // namespace

void CudaDevice::rms_norm(Rows x, const float* weight, float epsilon, Rows out) {
  constexpr unsigned kFew = 8;
  constexpr unsigned kMany = 32;
  const size_t lanes = std::max<size_t>(ceil_div(x.width, kFew), kWarpSize);
  const RowSpread spread(lanes);
  launch(lanes <= spread.lanes() ? normalize<kFew> : normalize<kMany>,
         {spread.blocks(x.count), RowSpread::kThreads, kWarps * sizeof(float)}, x, weight, epsilon,
         out, spread);
}

}  // namespace spillway::cuda
