#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"

namespace spillway::cuda {
namespace {

// A thread for each column.
__global__ void __launch_bounds__(RowSpread::kThreads)
    merge_columns(Rows streams, Rows weights, Rows out, RowSpread spread) {
  follow_earlier_kernels();
  const size_t token = spread.row();
  const unsigned column = blockIdx.y * spread.lanes() + spread.lane();
  if (token >= out.count || column >= out.width) return;
  float sum = 0;
#pragma unroll
  for (size_t j = 0; j < kResidualStreams; ++j) {
    sum += weights.row(token)[kPreWeights + j] * streams.row(token)[j * out.width + column];
  }
  out.row(token)[column] = sum;
}

}  // namespace

void CudaDevice::merge_streams(Rows streams, Rows weights, Rows out) {
  const RowSpread spread(out.width);
  const dim3 blocks(spread.blocks(out.count), ceil_div(out.width, spread.lanes()));
  launch(merge_columns, {blocks, RowSpread::kThreads}, streams, weights, out, spread);
}

}  // namespace spillway::cuda
