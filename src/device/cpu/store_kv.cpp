#include <algorithm>
#include <array>
#include <type_traits>

#include "device/cpu/attention_block.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/store_kv.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/cells-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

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

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(store_heads);

void store_token(const KvCache& cache, const float* keys, const float* values, size_t kv_heads,
                 size_t position) {
  HWY_DYNAMIC_DISPATCH(store_heads)(cache, keys, values, kv_heads, position);
}

}  // namespace spillway::cpu
#endif
