#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "base/arithmetic.h"
#include "device/cuda/sequences.cuh"
#include "device/cuda/splits.cuh"
#include "device/operands.h"

// What attention's kernels have in common.
namespace spillway::cuda {

inline constexpr size_t kMaxHeadSize = 1024;
// No tile crosses a page.
static_assert(kPageTokens % kTileKeys == 0);

// A page is [kv head, keys or values, token, pair]. A Pair is a uint32_t of two F16, or a float2.
struct KvCache {
  enum Part : uint8_t { kKeys, kValues };
  enum Format : uint8_t { kF16, kF32 };

  PageList pages;
  unsigned pairs;
  Format format;

  // Zeros fill a head up to a multiple of 16 bytes.
  static constexpr size_t pairs_for(size_t head_size) { return round_up(head_size, 8) / 2; }

  template <typename Pair>
  __device__ Pair* at(const LaunchSequence& sequence, unsigned kv_head, Part part,
                      unsigned position) const {
    const size_t row = (2 * kv_head + part) * kPageTokens + position % kPageTokens;
    return reinterpret_cast<Pair*>(pages[sequence.first_page + position / kPageTokens]) +
           row * pairs;
  }
};

struct AttentionCall {
  KvCache cache;
  Heads queries;
  LaunchSequences sequences;
  float scale;  // to scores in base 2
  Splits splits;

  // A sequence's queries are cut into blocks from its first.
  constexpr unsigned first_query(const LaunchSequence& sequence, unsigned block,
                                 unsigned block_queries) const {
    return sequence.first_row * queries.group + (block - sequence.first_block) * block_queries;
  }
  constexpr unsigned end_query(const LaunchSequence& sequence) const {
    return sequence.end_row * queries.group;
  }
  // Of the keys in this block's split that a query may see.
  __device__ unsigned end_key(const LaunchSequence& sequence, unsigned query) const {
    return splits.end_key(sequence.position_of(query / queries.group) + 1);
  }
};

// Stores the keys and values, after any norm and RoPE. If `query_heads` has rows, they get the same
// on their way to `queries`. All the rows are those of the call's sequences.
void prepare_attention(CudaDevice& device, const AttentionShape& shape, const AttentionCall& call,
                       const AttentionInputs& inputs);

using AttentionKernel = SplitKernel<AttentionCall>;

// On tensor cores, for an F16 cache.
inline constexpr size_t kMaxFlashHeadSize = 256;
AttentionKernel flash_attention_kernel(size_t head_size, size_t queries);

// In F32 arithmetic, for any cache.
AttentionKernel plain_attention_kernel(size_t head_size, bool f32_cache);

}  // namespace spillway::cuda
