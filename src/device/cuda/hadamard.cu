#include <bit>
#include <cmath>

#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr size_t kMaxWidth = 1024;
constexpr unsigned kWarps = RowSpread::kThreads / kWarpSize;

// A warp for each row, in shared memory.
__global__ void __launch_bounds__(RowSpread::kThreads)
    transform_rows(Rows x, float factor, RowSpread spread) {
  follow_earlier_kernels();
  if (spread.row() >= x.count) return;
  const unsigned width = x.width;
  float* row = x.row(spread.row());
  float* values = shared_memory<float>() + threadIdx.x / kWarpSize * x.width;
  for (unsigned i = spread.lane(); i < width; i += kWarpSize) values[i] = row[i];
  __syncwarp();
  for (unsigned gap = 1; gap < width; gap *= 2) {
    for (unsigned pair = spread.lane(); pair < width / 2; pair += kWarpSize) {
      const unsigned low = 2 * pair - (pair & (gap - 1));
      const float2 old{values[low], values[low + gap]};
      values[low] = old.x + old.y;
      values[low + gap] = old.x - old.y;
    }
    __syncwarp();
  }
  for (unsigned i = spread.lane(); i < width; i += kWarpSize) row[i] = values[i] * factor;
}

}  // namespace

void CudaDevice::hadamard(Rows x) {
  require(std::has_single_bit(x.width) && x.width <= kMaxWidth, "hadamard: wrong width");
  const RowSpread spread(kWarpSize);
  launch(transform_rows,
         {spread.blocks(x.count), RowSpread::kThreads, kWarps * x.width * sizeof(float)}, x,
         1 / std::sqrt(static_cast<float>(x.width)), spread);
}

}  // namespace spillway::cuda
