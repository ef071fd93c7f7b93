#pragma once

#include <array>

#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"

namespace spillway::cuda {

// So many loads in flight keep the memory busy without asking for any alignment.
inline constexpr unsigned kElementsPerThread = 4;

template <typename Update>
__global__ void __launch_bounds__(RowSpread::kThreads)
    update_elements_kernel(Rows x, Rows y, RowSpread spread, Update update) {
  follow_earlier_kernels();
  const size_t row = spread.row();
  if (row >= x.count) return;
  const unsigned first = blockIdx.y * kElementsPerThread * spread.lanes() + spread.lane();
  std::array<float, kElementsPerThread> values;
  std::array<float, kElementsPerThread> operands;
#pragma unroll
  for (unsigned i = 0; i < kElementsPerThread; ++i) {
    const unsigned column = first + i * spread.lanes();
    values[i] = column < x.width ? x.row(row)[column] : 0;
    operands[i] = column < x.width ? y.row(row)[y.width == 1 ? 0 : column] : 0;
  }
#pragma unroll
  for (unsigned i = 0; i < kElementsPerThread; ++i) {
    const unsigned column = first + i * spread.lanes();
    if (column < x.width) x.row(row)[column] = update(values[i], operands[i]);
  }
}

// x = update(x, y), element by element. A y of width 1 stands for its whole row.
template <typename Update>
void update_elements(CudaDevice& device, Rows x, Rows y, const Update& update) {
  const size_t lanes = ceil_div(x.width, kElementsPerThread);
  const RowSpread spread(lanes);
  const dim3 blocks(spread.blocks(x.count), ceil_div(lanes, spread.lanes()));
  device.launch(update_elements_kernel<Update>, {blocks, RowSpread::kThreads}, x, y, spread,
                update);
}

}  // namespace spillway::cuda
