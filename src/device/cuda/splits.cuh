#pragma once

#include <cuda_runtime.h>

#include "device/cuda/activations.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/softmax.cuh"

// How attention of any kind fills a GPU with few queries. Block (x, y, z) takes some queries of kv
// head y through the z-th split of their keys, and a second kernel merges the splits.
namespace spillway::cuda {

// Kernels take keys in tiles of this many.
inline constexpr unsigned kTileKeys = 32;

// Queries or their results. Those of one kv head are numbered by token, and then by head within its
// group.
struct Heads {
  Rows rows;
  unsigned size;
  unsigned group;

  static Heads of(Rows rows, size_t size, size_t group) {
    return {rows, static_cast<unsigned>(size), static_cast<unsigned>(group)};
  }

  constexpr unsigned count() const { return rows.count * group; }
  __device__ float* at(unsigned query) const {
    return rows.row(query / group) + size_t{blockIdx.y * group + query % group} * size;
  }
};

// Two columns of a head of any size and alignment. Past its end they read as zeros.
__device__ inline float2 load_pair(const float* head, unsigned column, unsigned size) {
  return {column < size ? head[column] : 0, column + 1 < size ? head[column + 1] : 0};
}

__device__ inline void store_pair(float* head, unsigned column, unsigned size, float2 pair) {
  if (column < size) head[column] = pair.x;
  if (column + 1 < size) head[column + 1] = pair.y;
}

__device__ inline float2 gated(float2 pair, const float* gates, unsigned column, unsigned size) {
  const float2 gate = load_pair(gates, column, size);
  return {pair.x * sigmoid(gate.x), pair.y * sigmoid(gate.y)};
}

template <typename Call>
struct SplitKernel {
  void (*function)(Call);
  unsigned block_queries;
  unsigned threads;
  size_t shared_bytes;
  // How many blocks keep a multiprocessor busy.
  unsigned resident_blocks;
};

struct Splits {
  Heads out;
  unsigned kv_heads;
  unsigned count;
  unsigned keys;  // in each
  // With several splits, [kv head, query, split] of unfinished results.
  Softmax* softmaxes;
  float* sums;
  // If it has rows, one for each head of each token, whose sigmoid scales the finished result.
  Rows gates{};

  // As many as fill the GPU once, fit the scratch, and still read more than they write.
  template <typename Call>
  static Splits plan(const CudaDevice& device, const SplitKernel<Call>& kernel, size_t query_blocks,
                     const Heads& out, size_t kv_heads, size_t keys) {
    return at_most(device,
                   device.multiprocessors() * kernel.resident_blocks / (query_blocks * kv_heads),
                   2 * size_t{kernel.block_queries}, out, kv_heads, keys);
  }

  __device__ unsigned first_key() const { return blockIdx.z * keys; }
  __device__ unsigned end_key(unsigned visible) const { return min(first_key() + keys, visible); }

  // Null without gates.
  __device__ const float* gates_of(unsigned query) const {
    if (gates.count == 0) return nullptr;
    return gates.row((size_t{query / out.group} * kv_heads + blockIdx.y) * out.group +
                     query % out.group);
  }
  // The same, and null too if it is the merge that finishes the results.
  __device__ const float* gates_unless_merged(unsigned query) const {
    return count == 1 ? gates_of(query) : nullptr;
  }

  struct Destination {
    float* values;
    float factor;
  };

  // Where this block's sums for a query go, and by what they are multiplied. One of the threads
  // that share the query `leads`.
  __device__ Destination finish(unsigned query, Softmax softmax, bool leads) const {
    if (count == 1) return {out.at(query), 1 / softmax.total};
    const size_t index = (size_t{blockIdx.y} * out.count() + query) * count + blockIdx.z;
    if (leads) softmaxes[index] = softmax;
    return {sums + index * out.size, 1};
  }

  void merge(CudaDevice& device) const;

 private:
  static Splits at_most(const CudaDevice& device, size_t wanted, size_t shortest, const Heads& out,
                        size_t kv_heads, size_t keys);
};

}  // namespace spillway::cuda
