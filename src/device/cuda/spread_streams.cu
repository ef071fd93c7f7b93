#include <array>

#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"

namespace spillway::cuda {
namespace {

// A thread for each column.
__global__ void __launch_bounds__(RowSpread::kThreads)
    spread_columns(Rows y, Rows weights, Rows streams, RowSpread spread) {
  follow_earlier_kernels();
  const size_t token = spread.row();
  const unsigned column = blockIdx.y * spread.lanes() + spread.lane();
  if (token >= y.count || column >= y.width) return;
  const float* weight = weights.row(token);
  float* values = streams.row(token) + column;
  std::array<float, kResidualStreams> sums;
#pragma unroll
  for (size_t k = 0; k < kResidualStreams; ++k) {
    sums[k] = weight[kPostWeights + k] * y.row(token)[column];
#pragma unroll
    for (size_t j = 0; j < kResidualStreams; ++j) {
      sums[k] += weight[kMixWeights + j * kResidualStreams + k] * values[j * y.width];
    }
  }
#pragma unroll
  for (size_t k = 0; k < kResidualStreams; ++k) values[k * y.width] = sums[k];
}

}  // namespace

void CudaDevice::spread_streams(Rows y, Rows weights, Rows streams) {
  const RowSpread spread(y.width);
  const dim3 blocks(spread.blocks(y.count), ceil_div(y.width, spread.lanes()));
  launch(spread_columns, {blocks, RowSpread::kThreads}, y, weights, streams, spread);
}

}  // namespace spillway::cuda
