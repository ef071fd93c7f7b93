#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "device/cuda/matmul/operands.cuh"

// How the tensor cores' kernels share out their tasks. A tile is a task with few enough inputs for
// one block, and it has a block for each kTilePairs pairs of rows.
namespace spillway::cuda {

inline constexpr unsigned kTilePairs = 64;
inline constexpr unsigned kTileTokens = 128;

// Blocks start in the order of x, y and z. So a few tiles take the same rows at the same time, and
// all but one find the weights in the L2 cache, while their inputs also stay there.
struct Tiles {
  const Task* __restrict__ list;
  uint32_t count;

  __device__ static uint32_t index() { return blockIdx.z * gridDim.x + blockIdx.x; }
  __device__ static uint32_t first_pair() { return blockIdx.y * kTilePairs; }
  __device__ const Task& own() const { return list[index()]; }
  __device__ bool is_idle() const { return index() >= count || first_pair() >= own().pairs(); }
};

struct TileKernel {
  void (*function)(Tiles, Operands);
  unsigned threads;
  size_t shared_bytes;
};

void launch_tiles(CudaDevice& device, const TileKernel& kernel, const Inputs& inputs,
                  std::span<const Task> tasks, const Operands& operands);

}  // namespace spillway::cuda
