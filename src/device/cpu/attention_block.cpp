#include "device/cpu/attention_block.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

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

using Half = hwy::float16_t;
constexpr hn::Rebind<int8_t, hn::ScalableTag<float>> kCodes;

HWY_INLINE Floats load_cells(const float* cells) { return hn::Load(kF32, cells); }
HWY_INLINE Floats load_cells(const Half* cells) {
  return hn::PromoteTo(kF32, hn::Load(kHalves, cells));
}
HWY_INLINE Floats load_cells(const int8_t* cells) {
  return hn::ConvertTo(kF32, hn::PromoteTo(kI32, hn::Load(kCodes, cells)));
}

HWY_INLINE void store_cells(Floats values, float* cells) { hn::StoreU(values, kF32, cells); }
HWY_INLINE void store_cells(Floats values, Half* cells) {
  hn::StoreU(hn::DemoteTo(kHalves, values), kHalves, cells);
}
HWY_INLINE void store_cells(Floats values, int8_t* cells) {
  hn::StoreU(hn::DemoteTo(kCodes, hn::NearestInt(values)), kCodes, cells);
}

// Stores the scale of a group of up to kStrip values, and returns it as it was rounded.
Floats store_scale(const float* group, size_t count, Half* to) {
  Floats peaks = hn::Zero(kF32);
  for_each_vector(count, [&](auto v) HWY_ATTR {
    const Floats values = v.load(group);
    peaks = hn::Max(peaks, hn::IfThenElse(hn::IsNaN(values), hn::Inf(kF32), hn::Abs(values)));
  });
  HWY_ALIGN std::array<Half, kLanes> scales;
  store_cells(splat(hn::ReduceMax(kF32, peaks) / kKvPeakCode), scales.data());
  *to = scales[0];
  return load_cells(scales.data());
}

template <typename Cell>
void store_head(const KvCache& cache, const float* key, const float* value, size_t head,
                size_t position) {
  const size_t slot = position % kPageTokens;
  Cell* keys = cache.keys<Cell>(position, head) + round_down(slot, kStrip) * cache.head_size;
  Cell* values = cache.values<Cell>(position, head) + slot * kStrip;
  Floats key_scale = splat(1);
  Floats value_scale = splat(1);
  for_each_vector(cache.head_size, [&](auto v) HWY_ATTR {
    Floats of_key = v.load(key);
    Floats of_value = v.load(value);
    if constexpr (std::is_same_v<Cell, int8_t>) {
      if (v.at % kStrip == 0) {
        const size_t count = std::min(kStrip, cache.head_size - v.at);
        const size_t index = v.at / kStrip * kPageTokens + slot;
        key_scale = store_scale(key + v.at, count, cache.key_scales<Half>(position, head) + index);
        value_scale =
            store_scale(value + v.at, count, cache.value_scales<Half>(position, head) + index);
      }
      of_key = of_key / key_scale;
      of_value = of_value / value_scale;
    }
    store_cells(of_value, values + round_down(v.at, kStrip) * kPageTokens + v.at % kStrip);
    std::array<Cell, kLanes> cells;
    store_cells(of_key, cells.data());
    for (size_t i = v.at; i < std::min(v.at + kLanes, cache.head_size); ++i) {
      keys[i * kStrip + slot % kStrip] = cells[i - v.at];
    }
  });
}

void store_heads(const KvCache& cache, const float* keys, const float* values, size_t kv_heads,
                 size_t position) {
  constexpr std::array kByFormat{store_head<float>, store_head<Half>, store_head<int8_t>};
  for (size_t head = 0; head < kv_heads; ++head) {
    kByFormat[cache.format](cache, keys + head * cache.head_size, values + head * cache.head_size,
                            head, position);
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

// The same for a strip of codes, which it widens a square at a time. A square of keys has a scale
// for each column, and a square of values one for each row.
template <bool kKeys>
void multiply_codes(const float* const* a, const int8_t* strip, const Half* scales, size_t depth,
                    Rows out) {
  HWY_ALIGN std::array<float, kStrip> factors;
  HWY_ALIGN std::array<float, kStrip * kStrip> square;
  std::array<const float*, kBlockQueries> rest{};
  for (size_t first = 0; first < depth; first += kStrip, scales += kKeys ? kPageTokens : kStrip) {
    for (size_t at = 0; at < kStrip; at += kLanes) {
      store_cells(load_cells(scales + at), &factors[at]);
    }
    const size_t rows = std::min(kStrip, depth - first);
    for (size_t row = 0; row < rows; ++row, strip += kStrip) {
      __builtin_prefetch(strip + 128 * kStrip);
      for (size_t at = 0; at < kStrip; at += kLanes) {
        const Floats factor = kKeys ? load_cells(&factors[at]) : splat(factors[row]);
        store_cells(load_cells(strip + at) * factor, &square[row * kStrip + at]);
      }
    }
    for (size_t r = 0; r < out.count; ++r) rest[r] = a[r] + first;
    multiply_strip(rest.data(), square.data(), rows, out);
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
      const Cell* strip = keys + at * cache.head_size;
      const Rows to = scores.columns(at, kStrip);
      if constexpr (std::is_same_v<Cell, int8_t>) {
        const Half* scales = cache.key_scales<Half>(position, block.kv_head) + at;
        multiply_codes<true>(query_rows.data(), strip, scales, cache.head_size, to);
      } else {
        multiply_strip(query_rows.data(), strip, cache.head_size, to);
      }
    }
    for (size_t query = 0; query < block.count; ++query) {
      const size_t visible = std::clamp(block.visible(query), position, position + length);
      weigh(scores.row(query), visible - position, score_scale, out, query);
    }
    for (size_t at = 0; at < sums.width; at += kStrip) {
      const Cell* strip = values + at * kPageTokens;
      const Rows to = sums.columns(at, kStrip);
      if constexpr (std::is_same_v<Cell, int8_t>) {
        const Half* scales =
            cache.value_scales<Half>(position, block.kv_head) + at / kStrip * kPageTokens;
        multiply_codes<false>(weight_rows.data(), strip, scales, length, to);
      } else {
        multiply_strip(weight_rows.data(), strip, length, to);
      }
    }
  }
}

void attend(const KvCache& cache, const QueryBlock& block, Rows queries, float score_scale,
            size_t position, PartialSums out) {
  constexpr std::array kByFormat{attend_pages<float>, attend_pages<Half>, attend_pages<int8_t>};
  kByFormat[cache.format](cache, block, queries, score_scale, position, out);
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
