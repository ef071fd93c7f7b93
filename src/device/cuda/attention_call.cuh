#pragma once

#include <cuda_runtime.h>

#include <cfloat>
#include <cstdint>

#include "base/arithmetic.h"
#include "device/cuda/host_list.cuh"
#include "device/operands.h"

// What attention's kernels have in common.
namespace spillway::cuda {

// Kernels take keys in tiles of this many, none of which crosses a page.
inline constexpr unsigned kTileKeys = 32;
static_assert(kPageTokens % kTileKeys == 0);

// A page is [kv head, keys or values, token, pair]. A Pair is a uint32_t of two F16, or a float2.
struct KvCache {
  enum Part : uint8_t { kKeys, kValues };

  HostList<uint8_t*, 256> pages;
  size_t offset;
  unsigned pairs;

  // Zeros fill a head up to a multiple of 16 bytes.
  static constexpr size_t pairs_for(size_t head_size) { return round_up(head_size, 8) / 2; }

  template <typename Pair>
  __device__ Pair* at(unsigned kv_head, Part part, unsigned position) const {
    const size_t row = (2 * kv_head + part) * kPageTokens + position % kPageTokens;
    return reinterpret_cast<Pair*>(pages[position / kPageTokens] + offset) + row * pairs;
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

// How far a softmax has got. A key's weight is 2 ^ (score - level).
struct Softmax {
  // Finite, so that a query that has seen no key yet needs no special case.
  float level = -FLT_MAX;
  float total = 0;

  // Returns the factor for whatever was summed at the old level.
  __device__ float raise_to(float at_least) {
    const float old = level;
    level = fmaxf(old, at_least);
    const float factor = exp2f(old - level);
    total *= factor;
    return factor;
  }
};

// The queries of one kv head are numbered by token, and then by head within its group. Block
// (x, y, z) takes some of those of kv head y through the z-th split of the context.
struct AttentionCall {
  KvCache cache;
  Rows queries;
  Rows out;
  unsigned head_size;
  unsigned group;
  unsigned position;
  float scale;  // to scores in base 2
  unsigned split_keys;
  // With several splits, [kv head, query, split] of unfinished results.
  Softmax* split_softmaxes;
  float* split_sums;

  constexpr unsigned query_count() const { return queries.count * group; }
  // How many keys a query may see.
  constexpr unsigned visible(unsigned query) const { return position + query / group + 1; }
  constexpr float* head(Rows rows, unsigned kv_head, unsigned query) const {
    return rows.row(query / group) + size_t{kv_head * group + query % group} * head_size;
  }

  __device__ unsigned first_key() const { return blockIdx.z * split_keys; }
  __device__ unsigned end_key(unsigned query) const {
    return min(first_key() + split_keys, visible(query));
  }

  struct Destination {
    float* values;
    float factor;
  };

  // Where this block's sums for a query go, and by what they are multiplied. One of the threads
  // that share the query `leads`.
  __device__ Destination finish(unsigned query, Softmax softmax, bool leads) const {
    if (gridDim.z == 1) return {head(out, blockIdx.y, query), 1 / softmax.total};
    const size_t index = (size_t{blockIdx.y} * query_count() + query) * gridDim.z + blockIdx.z;
    if (leads) split_softmaxes[index] = softmax;
    return {split_sums + index * head_size, 1};
  }
};

struct AttentionKernel {
  void (*function)(AttentionCall);
  unsigned block_queries;
  unsigned threads;
  size_t shared_bytes;
  // How many blocks keep a multiprocessor busy.
  unsigned resident_blocks;
};

// On tensor cores, for an F16 cache.
inline constexpr size_t kMaxFlashHeadSize = 256;
AttentionKernel flash_attention_kernel(size_t head_size, size_t queries);

// In F32 arithmetic, for any cache.
AttentionKernel plain_attention_kernel(size_t head_size, bool f32_cache);

}  // namespace spillway::cuda
