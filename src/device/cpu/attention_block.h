#pragma once

#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"
#include "device/cpu/targets.h"
#include "device/int8_kv.h"
#include "device/operands.h"

// Attention's unit of work: a few queries of one key head against a fixed range of positions.
namespace spillway::cpu {

inline constexpr size_t kMaxHeadSize = 1024;
inline constexpr size_t kBlockQueries = 48;
// Blocks start at multiples of this, so a query's sums are split at the same places in any call.
inline constexpr size_t kBlockPositions = 4 * kPageTokens;

// A page holds, for each key head, keys as [position strip][dimension][kStrip] and then values as
// [dimension strip][position][kStrip]. Both products then read whole vectors in sequence, and
// neither needs a sum across lanes. Cells of int8 are followed by the keys' scales and then the
// values', each as [dimension strip][position] in F16.
struct KvCache {
  enum Format : uint8_t { kFloat32, kFloat16, kInt8 };
  static_assert(kKvGroup == kStrip);

  KvPages state;
  size_t head_size;
  Format format;

  size_t padded_size() const { return round_up(head_size, kStrip); }
  size_t head_cells() const { return kPageTokens * (head_size + padded_size()); }
  size_t head_bytes() const {
    if (format == kInt8) return head_cells() + 2 * scale_count() * sizeof(uint16_t);
    return head_cells() * (format == kFloat32 ? sizeof(float) : sizeof(uint16_t));
  }
  size_t scale_count() const { return padded_size() / kStrip * kPageTokens; }

  template <typename Cell>
  Cell* keys(size_t position, size_t head) const {
    uint8_t* layer = state.pages[position / kPageTokens] + state.offset;
    return reinterpret_cast<Cell*>(layer + head * head_bytes());
  }
  template <typename Cell>
  Cell* values(size_t position, size_t head) const {
    return keys<Cell>(position, head) + kPageTokens * head_size;
  }
  template <typename Half>
  Half* key_scales(size_t position, size_t head) const {
    return reinterpret_cast<Half*>(keys<int8_t>(position, head) + head_cells());
  }
  template <typename Half>
  Half* value_scales(size_t position, size_t head) const {
    return key_scales<Half>(position, head) + scale_count();
  }
};

// Softmax-weighted sums of values that are not yet divided by their total weight.
struct PartialSums {
  float* data;
  size_t padded_size;

  static constexpr size_t floats(size_t padded_size) { return kBlockQueries * (padded_size + 2); }

  float* values(size_t query) const { return data + query * padded_size; }
  float& top_score(size_t query) const { return values(kBlockQueries)[query]; }
  float& weight(size_t query) const { return values(kBlockQueries)[kBlockQueries + query]; }
};

// Queries [first, first + count) of one key head, counted through each token's heads in turn.
struct QueryBlock {
  size_t kv_head;
  size_t group;  // query heads per key head
  size_t first;
  size_t count;
  size_t first_position;  // of token 0

  size_t token(size_t query) const { return (first + query) / group; }
  size_t visible(size_t query) const { return first_position + token(query) + 1; }
  float* head(Rows rows, size_t query, size_t head_size) const {
    return rows.row(token(query)) + (kv_head * group + (first + query) % group) * head_size;
  }
};

void store_token(const KvCache& cache, const float* keys, const float* values, size_t kv_heads,
                 size_t position);

// Sums over the block of positions that starts at `position`.
void attend_block(const KvCache& cache, const QueryBlock& block, Rows queries, float scale,
                  size_t position, PartialSums out);

void merge_sums(PartialSums total, PartialSums next, size_t queries);

}  // namespace spillway::cpu
