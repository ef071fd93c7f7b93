#include "device/cuda/splits.cuh"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "device/cuda/instructions.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kMergeThreads = 256;
constexpr unsigned kMergeBatch = 8;  // splits that a thread loads at once

// Block (x, y, z) finishes the z-th `columns` columns of query x of kv head y. It has one or more
// threads for each column, which share the splits.
__global__ void __launch_bounds__(kMergeThreads)
    merge_splits(const __grid_constant__ Splits splits, unsigned columns) {
  const unsigned column = blockIdx.z * columns + threadIdx.x % columns;
  const size_t first = (size_t{blockIdx.y} * gridDim.x + blockIdx.x) * splits.count;
  const unsigned loaded = min(column, splits.out.size - 1);
  const float* gates = splits.gates_of(blockIdx.x);
  follow_earlier_kernels();
  // The gate comes with the first splits, and not after the last.
  const float gate = gates ? gates[loaded] : 0;
  PartialSum partial;
  for (unsigned start = threadIdx.x / columns * kMergeBatch; start < splits.count;
       start += blockDim.x / columns * kMergeBatch) {
    std::array<PartialSum, kMergeBatch> batch;
#pragma unroll
    for (unsigned i = 0; i < kMergeBatch; ++i) {
      const size_t at = first + min(start + i, splits.count - 1);
      batch[i] = {splits.softmaxes[at], splits.sums[at * splits.out.size + loaded]};
    }
#pragma unroll
    for (unsigned i = 0; i < kMergeBatch; ++i)
      partial.add(start + i < splits.count ? batch[i] : PartialSum{});
  }
  auto* partials = shared_memory<PartialSum>();
  partials[threadIdx.x] = partial;
  __syncthreads();
  if (threadIdx.x >= columns || column >= splits.out.size) return;
  for (unsigned i = threadIdx.x + columns; i < blockDim.x; i += columns) partial.add(partials[i]);
  splits.out.at(blockIdx.x)[column] =
      partial.sum / partial.softmax.total * (gates ? sigmoid(gate) : 1);
}

}  // namespace

Splits Splits::at_most(const CudaDevice& device, size_t wanted, size_t shortest, const Heads& out,
                       size_t kv_heads, size_t keys) {
  const size_t results = kv_heads * out.count();
  const size_t room =
      CudaDevice::kScratchBytes / results / (sizeof(Softmax) + out.size * sizeof(float));
  const size_t most = std::max<size_t>(std::min(wanted, room), 1);
  const size_t length = round_up(std::max(ceil_div(keys, most), shortest), kTileKeys);
  const size_t count = std::max<size_t>(ceil_div(keys, length), 1);
  auto* softmaxes = reinterpret_cast<Softmax*>(device.scratch());
  return {out,
          static_cast<unsigned>(kv_heads),
          static_cast<unsigned>(count),
          static_cast<unsigned>(length),
          softmaxes,
          reinterpret_cast<float*>(softmaxes + results * count)};
}

void Splits::merge(CudaDevice& device) const {
  if (count == 1) return;
  const size_t sharers = std::min<size_t>(ceil_div(count, kMergeBatch), kMergeThreads / kWarpSize);
  const size_t columns =
      std::min(round_up(out.size, kWarpSize), round_down(kMergeThreads / sharers, kWarpSize));
  const unsigned threads = sharers * columns;
  const dim3 blocks(out.count(), kv_heads, ceil_div(out.size, columns));
  device.launch(merge_splits, {blocks, threads, threads * sizeof(PartialSum)}, *this, columns);
}

}  // namespace spillway::cuda
