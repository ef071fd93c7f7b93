#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

// A warp for each row.
__global__ void __launch_bounds__(RowSpread::kThreads)
    standardize(Rows x, const float* weight, const float* bias, float epsilon, RowSpread spread) {
  follow_earlier_kernels();
  if (spread.row() >= x.count) return;
  float* row = x.row(spread.row());
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
    for (unsigned i = spread.lane(); i < x.width; i += kWarpSize) sum += term(row[i]);
    return warp_sum(sum) / static_cast<float>(x.width);
  };
  const float mean = mean_of([](float value) { return value; });
  const float variance = mean_of([&](float value) { return (value - mean) * (value - mean); });
  const float factor = rsqrtf(variance + epsilon);
  for (unsigned i = spread.lane(); i < x.width; i += kWarpSize) {
    row[i] = (row[i] - mean) * factor * weight[i] + bias[i];
  }
}

}  // namespace

void CudaDevice::layer_norm(Rows x, const float* weight, const float* bias, float epsilon) {
  const RowSpread spread(kWarpSize);
  launch(standardize, {spread.blocks(x.count), RowSpread::kThreads}, x, weight, bias, epsilon,
         spread);
}

}  // namespace spillway::cuda
