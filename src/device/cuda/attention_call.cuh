#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "base/arithmetic.h"
#include "device/cuda/sequences.cuh"
#include "device/cuda/splits.cuh"
#include "device/int8_kv.h"
#include "device/operands.h"

// What attention's kernels have in common.
namespace spillway::cuda {

inline constexpr size_t kMaxHeadSize = 1024;
// No tile crosses a page.
static_assert(kPageTokens % kTileKeys == 0);

// A page is [kv head, keys or values, token, pair]. A Pair is a uint32_t of two F16, a float2 or a
// char2. With char2, each part's pairs are followed by its scales, as [token, group] in F16.
struct KvCache {
  enum Part : uint8_t { kKeys, kValues };
  enum Format : uint8_t { kF16, kF32, kInt8 };
  static constexpr unsigned kGroupPairs = kKvGroup / 2;

  // Of one key or value.
  struct Layout {
    Format format;
    unsigned pairs;  // zeros fill a head up to a multiple of 16 bytes, or to whole groups
    unsigned bytes;  // with its scales
  };

  PageList pages;
  Layout layout;

  template <typename Pair>
  __device__ Pair* at(const LaunchSequence& sequence, unsigned kv_head, Part part,
                      unsigned position) const {
    uint8_t* page = pages[sequence.first_page + position / kPageTokens];
    return reinterpret_cast<Pair*>(page + (2 * kv_head + part) * kPageTokens * layout.bytes) +
           position % kPageTokens * layout.pairs;
  }
  __device__ uint16_t* scales_at(const LaunchSequence& sequence, unsigned kv_head, Part part,
                                 unsigned position) const {
    const unsigned slot = position % kPageTokens;
    char2* end = at<char2>(sequence, kv_head, part, position - slot) + kPageTokens * layout.pairs;
    return reinterpret_cast<uint16_t*>(end) + size_t{slot} * groups();
  }
  constexpr unsigned groups() const { return layout.pairs / kGroupPairs; }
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

// On tensor cores, for a cache of F16 or int8.
inline constexpr size_t kMaxFlashHeadSize = 256;
AttentionKernel flash_attention_kernel(size_t head_size, size_t queries, KvCache::Format format);

// In F32 arithmetic, for any cache.
AttentionKernel plain_attention_kernel(const KvCache::Layout& layout);

}  // namespace spillway::cuda
