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

// What is added to x before it is normalised.
struct Addend {
  Rows y;  // without data if nothing is
  float factor = 0;
};

// Each thread keeps its first kKept values and their weights in registers, so that a row that they
// cover waits for memory only once.
template <unsigned kKept>
__global__ void __launch_bounds__(RowSpread::kThreads, kKept <= 8 ? 3 : 1)
    normalize(Rows x, Addend addend, Norm norm, Rows out, RowSpread spread) {
  // Threads past the last row stay, for the barrier.
  const bool idle = spread.row() >= x.count;
  const size_t row = idle ? 0 : spread.row();
  const unsigned width = idle ? 0 : x.width;
  float* from = x.row(row);
  const float* more = addend.y.data ? addend.y.row(row) : nullptr;
  float* to = out.row(row);
  const auto column_of = [&](unsigned i) { return i * spread.lanes() + spread.lane(); };
  const auto weight_of = [&](unsigned column) { return norm.weight ? norm.weight[column] : 1; };
  const auto load = [&](const float* values, float otherwise) {
    std::array<float, kKept> kept;
#pragma unroll
    for (unsigned i = 0; i < kKept; ++i)
      kept[i] = values && column_of(i) < width ? values[column_of(i)] : otherwise;
    return kept;
  };

  const std::array<float, kKept> weights = load(norm.weight, 1);
  follow_earlier_kernels();
  std::array<float, kKept> values = load(from, 0);
  const std::array<float, kKept> added = load(more, 0);
  float squares = 0;
#pragma unroll
  for (unsigned i = 0; i < kKept; ++i) {
    values[i] = fmaf(addend.factor, added[i], values[i]);
    squares += values[i] * values[i];
    if (more && column_of(i) < width) from[column_of(i)] = values[i];
  }
  for (unsigned column = column_of(kKept); column < width; column += spread.lanes()) {
    if (more) from[column] = fmaf(addend.factor, more[column], from[column]);
    squares += from[column] * from[column];
  }

  const float factor =
      rsqrtf(row_sum(squares, spread) / static_cast<float>(x.width) + norm.epsilon);
#pragma unroll
  for (unsigned i = 0; i < kKept; ++i) {
    if (column_of(i) < width) to[column_of(i)] = values[i] * weights[i] * factor;
  }
  for (unsigned column = column_of(kKept); column < width; column += spread.lanes()) {
    to[column] = from[column] * weight_of(column) * factor;
  }
}

void launch_norm(CudaDevice& device, Rows x, const Addend& addend, const Norm& norm, Rows out) {
  constexpr unsigned kFew = 8;
  constexpr unsigned kMany = 32;
  const size_t lanes = std::max<size_t>(ceil_div(x.width, kFew), kWarpSize);
  const RowSpread spread(lanes);
  device.launch(lanes <= spread.lanes() ? normalize<kFew> : normalize<kMany>,
                {spread.blocks(x.count), RowSpread::kThreads, kWarps * sizeof(float)}, x, addend,
                norm, out, spread);
}

}  // namespace

void CudaDevice::rms_norm(Rows x, const float* weight, float epsilon, Rows out) {
  launch_norm(*this, x, {}, {weight, epsilon}, out);
}

void CudaDevice::add_and_norm(Rows x, Rows y, float factor, const Norm& norm, Rows out) {
  launch_norm(*this, x, {y, factor}, norm, out);
}

}  // namespace spillway::cuda
