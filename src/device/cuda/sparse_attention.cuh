#pragma once

#include "device/cuda/latent_kv_pages.cuh"
#include "device/cuda/sequences.cuh"
#include "device/cuda/splits.cuh"

// What the kernels of sparse_attention have in common. There is one kv head, and each block has
// some heads of one token.
namespace spillway::cuda {

// The entries to which a token attends, numbered from 0: the table's, and then the ring's.
struct TokenEntries {
  const float* chosen;  // or null
  unsigned from_table;
  unsigned first_in_ring;
  unsigned count;
  unsigned first_page;
  const void* ring;
};

struct SparseAttentionCall {
  SparseAttention attention;
  PageList pages;
  Heads queries;
  LaunchSequences sequences;
  Splits splits;

  __device__ float scale() const { return attention.scale * kLog2E; }

  __device__ TokenEntries entries_of(unsigned token) const {
    const LaunchSequence sequence = sequences.of_row(token);
    const size_t at = sequence.position_of(token);
    const unsigned from_table = attention.from_table(at);
    const unsigned from_ring = attention.from_ring(at);
    return {attention.chooses(at) ? attention.chosen.row(token) : nullptr,
            from_table,
            static_cast<unsigned>(attention.ring.visible(at)) - from_ring,
            from_table + from_ring,
            sequence.first_page,
            sequence.state};
  }

  template <typename Value>
  __device__ const Value* entry(const TokenEntries& entries, unsigned i) const {
    if (i >= entries.from_table) {
      const unsigned size = attention.ring.per_page;
      const unsigned place = (entries.first_in_ring + i - entries.from_table) % size;
      return static_cast<const Value*>(entries.ring) + size_t{place} * queries.size;
    }
    const unsigned index = entries.chosen ? static_cast<unsigned>(entries.chosen[i]) : i;
    const unsigned per_page = attention.table.per_page;
    const uint8_t* page = pages[entries.first_page + index / per_page];
    return reinterpret_cast<const Value*>(page) + size_t{index % per_page} * queries.size;
  }

  // As Splits::finish. The first split takes the sink.
  __device__ Splits::Destination finish(unsigned token, unsigned head, Softmax softmax,
                                        bool leads) const {
    float rescale = 1;
    if (blockIdx.z == 0) {
      // The lowest score counts only for a token with no entries, which then gets zeros.
      const float sink = attention.sinks ? attention.sinks[head] * kLog2E : -FLT_MAX;
      rescale = softmax.raise_to(sink);
      softmax.total += exp2f(sink - softmax.level);
    }
    const auto [values, factor] = splits.finish(token * queries.group + head, softmax, leads);
    return {values, factor * rescale};
  }
};

// The token and the first head of a block that takes up to `block_heads`. Neighbours have the same
// token, so that all but one find its entries in the cache.
__device__ inline uint2 block_place(const SparseAttentionCall& call, unsigned block_heads) {
  const unsigned blocks = (call.queries.group + block_heads - 1) / block_heads;
  return {blockIdx.x / blocks, blockIdx.x % blocks * block_heads};
}

using SparseAttentionKernel = SplitKernel<SparseAttentionCall>;

// On tensor cores, for aligned entries of F16.
inline constexpr size_t kMaxFlashEntryWidth = 576;
inline constexpr size_t kMaxFlashValueWidth = 512;
SparseAttentionKernel flash_sparse_kernel(size_t width);

// In F32 arithmetic, for any entries.
SparseAttentionKernel plain_sparse_kernel(size_t width, bool f32_entries);

}  // namespace spillway::cuda
