#include "device/cpu/attention_block.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/attention_block.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

// Finite, so that the difference of two is zero and not NaN.
constexpr float kNoScore = std::numeric_limits<float>::lowest();

HWY_INLINE Floats load_cells(const float* cells) { return hn::Load(kF32, cells); }
HWY_INLINE Floats load_cells(const hwy::float16_t* cells) {
  return hn::PromoteTo(kF32, hn::Load(kHalves, cells));
}

HWY_INLINE void store_cells(Floats values, float* cells) { hn::StoreU(values, kF32, cells); }
HWY_INLINE void store_cells(Floats values, hwy::float16_t* cells) {
  hn::StoreU(hn::DemoteTo(kHalves, values), kHalves, cells);
}

template <typename Cell>
void store_head(const KvCache& cache, const float* key, const float* value, size_t head,
                size_t position) {
  const size_t slot = position % kPageTokens;
  Cell* keys = cache.keys<Cell>(position, head) + round_down(slot, kStrip) * cache.head_size;
  Cell* values = cache.values<Cell>(position, head) + slot * kStrip;
  for_each_vector(cache.head_size, [&](auto v) HWY_ATTR {
    store_cells(v.load(value), values + round_down(v.at, kStrip) * kPageTokens + v.at % kStrip);
    std::array<Cell, kLanes> cells;
    store_cells(v.load(key), cells.data());
    for (size_t i = v.at; i < std::min(v.at + kLanes, cache.head_size); ++i) {
      keys[i * kStrip + slot % kStrip] = cells[i - v.at];
    }
  });
}

void store_heads(const KvCache& cache, const float* keys, const float* values, size_t kv_heads,
                 size_t position) {
  const auto store = cache.f32 ? store_head<float> : store_head<hwy::float16_t>;
  for (size_t head = 0; head < kv_heads; ++head) {
    store(cache, keys + head * cache.head_size, values + head * cache.head_size, head, position);
  }
}

// out[r] += a[r] . strip, for kRows rows and two vectors of the strip's columns.
template <size_t kRows, typename Cell>
HWY_INLINE void multiply_rows(const float* const* a, const Cell* strip, size_t depth, Rows out) {
  std::array<std::array<Floats, 2>, kRows> sums;
  HWY_UNROLL(8)
  for (size_t r = 0; r < kRows; ++r) {
    sums[r] = {hn::Load(kF32, out.row(r)), hn::Load(kF32, out.row(r) + kLanes)};
  }
  HWY_UNROLL(2)
  for (size_t i = 0; i < depth; ++i, strip += kStrip) {
    // Strips follow one another in the order of their use.
    __builtin_prefetch(strip + 64 * kStrip);
    const Floats left = load_cells(strip);
    const Floats right = load_cells(strip + kLanes);
    HWY_UNROLL(8)
    for (size_t r = 0; r < kRows; ++r) {
      sums[r][0] = hn::MulAdd(splat(a[r][i]), left, sums[r][0]);
      sums[r][1] = hn::MulAdd(splat(a[r][i]), right, sums[r][1]);
    }
  }
  HWY_UNROLL(8)
  for (size_t r = 0; r < kRows; ++r) {
    hn::Store(sums[r][0], kF32, out.row(r));
    hn::Store(sums[r][1], kF32, out.row(r) + kLanes);
  }
}

// Takes rows kRows at a time, and leaves the last few to smaller versions of itself.
template <size_t kRows, typename Cell>
HWY_INLINE void multiply_all_rows(const float* const* a, const Cell* strip, size_t depth,
                                  Rows out) {
  size_t r = 0;
  for (; r + kRows <= out.count; r += kRows) {
    multiply_rows<kRows>(a + r, strip, depth, out.slice(r, kRows));
  }
  if constexpr (kRows > 1) {
    if (r < out.count)
      multiply_all_rows<kRows / 2>(a + r, strip, depth, out.slice(r, out.count - r));
  }
}

// out += a . strip, where the strip is [depth, kStrip].
template <typename Cell>
void multiply_strip(const float* const* a, const Cell* strip, size_t depth, Rows out) {
  constexpr size_t kRows = kLanes == 16 ? 8 : 4;  // their sums take half of the registers
  for (size_t column = 0; column < kStrip; column += 2 * kLanes) {
    multiply_all_rows<kRows>(a, strip + column, depth, out.columns(column, 2 * kLanes));
  }
}

// Turns a query's first `visible` scores into weights and the rest into zeros, and rescales what
// it has summed so far to the new top score.
void weigh(float* scores, size_t visible, float score_scale, PartialSums sums, size_t query) {
  const auto seen = [&](size_t at)
                        HWY_ATTR { return hn::FirstN(kF32, visible - std::min(at, visible)); };
  Floats tops = splat(sums.top_score(query));
  for (size_t at = 0; at < visible; at += kLanes) {
    tops = hn::MaskedMaxOr(tops, seen(at), tops, hn::Load(kF32, scores + at) * splat(score_scale));
  }
  const float top = hn::ReduceMax(kF32, tops);

  Floats total = hn::Zero(kF32);
  for (size_t at = 0; at < kPageTokens; at += kLanes) {
    // A lower exponent adds nothing, and its subnormal weight would slow the products down.
    const Floats exponent = hn::Load(kF32, scores + at) * splat(score_scale) - splat(top);
    const auto counts = hn::AndNot(hn::Lt(exponent, splat(-60)), seen(at));
    const Floats weights = hn::IfThenElseZero(counts, hn::Exp(kF32, exponent));
    hn::Store(weights, kF32, scores + at);
    total += weights;
  }
  const float fade = std::exp(sums.top_score(query) - top);
  scale(sums.values(query), fade, sums.padded_size);
  sums.weight(query) = sums.weight(query) * fade + hn::ReduceSum(kF32, total);
  sums.top_score(query) = top;
}

template <typename Cell>
void attend_pages(const KvCache& cache, const QueryBlock& block, Rows queries, float score_scale,
                  size_t position, PartialSums out) {
  HWY_ALIGN std::array<float, kBlockQueries * kPageTokens> score_cells;
  const Rows scores = Rows::dense(score_cells.data(), block.count, kPageTokens);
  const Rows sums = Rows::dense(out.values(0), block.count, out.padded_size);
  std::array<const float*, kBlockQueries> query_rows{};
  std::array<const float*, kBlockQueries> weight_rows{};
  std::fill_n(sums.data, sums.count * sums.width, 0.0F);
  for (size_t query = 0; query < block.count; ++query) {
    query_rows[query] = block.head(queries, query, cache.head_size);
    weight_rows[query] = scores.row(query);
    out.top_score(query) = kNoScore;
    out.weight(query) = 0;
  }

  const size_t end = std::min(position + kBlockPositions, block.visible(block.count - 1));
  for (; position < end; position += kPageTokens) {
    const size_t length = std::min(kPageTokens, end - position);
    const Cell* keys = cache.keys<Cell>(position, block.kv_head);
    const Cell* values = cache.values<Cell>(position, block.kv_head);

    std::fill_n(scores.data, scores.count * scores.width, 0.0F);
    for (size_t at = 0; at < length; at += kStrip) {
      multiply_strip(query_rows.data(), keys + at * cache.head_size, cache.head_size,
                     scores.columns(at, kStrip));
    }
    for (size_t query = 0; query < block.count; ++query) {
      const size_t visible = std::clamp(block.visible(query), position, position + length);
      weigh(scores.row(query), visible - position, score_scale, out, query);
    }
    for (size_t at = 0; at < sums.width; at += kStrip) {
      multiply_strip(weight_rows.data(), values + at * kPageTokens, length,
                     sums.columns(at, kStrip));
    }
  }
}

void attend(const KvCache& cache, const QueryBlock& block, Rows queries, float score_scale,
            size_t position, PartialSums out) {
  const auto pages = cache.f32 ? attend_pages<float> : attend_pages<hwy::float16_t>;
  pages(cache, block, queries, score_scale, position, out);
}

void merge(PartialSums total, PartialSums next, size_t queries) {
  for (size_t query = 0; query < queries; ++query) {
    const float top = std::max(total.top_score(query), next.top_score(query));
    const float fade = std::exp(total.top_score(query) - top);
    const float fade_next = std::exp(next.top_score(query) - top);
    scale(total.values(query), fade, total.padded_size);
    add_scaled(total.values(query), next.values(query), fade_next, total.padded_size);
    total.weight(query) = total.weight(query) * fade + next.weight(query) * fade_next;
    total.top_score(query) = top;
  }
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(store_heads);
HWY_EXPORT(attend);
HWY_EXPORT(merge);

void store_token(const KvCache& cache, const float* keys, const float* values, size_t kv_heads,
                 size_t position) {
  HWY_DYNAMIC_DISPATCH(store_heads)(cache, keys, values, kv_heads, position);
}

void attend_block(const KvCache& cache, const QueryBlock& block, Rows queries, float scale,
                  size_t position, PartialSums out) {
  HWY_DYNAMIC_DISPATCH(attend)(cache, block, queries, scale, position, out);
}

void merge_sums(PartialSums total, PartialSums next, size_t queries) {
  HWY_DYNAMIC_DISPATCH(merge)(total, next, queries);
}

}  // namespace spillway::cpu
#endif
