#include "device/cpu/latent_block.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/latent_block.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t kBlockRows = HWY_REGISTERS >= 32 ? 8 : 4;
static_assert(kLatentWidthUnit % kBlockRows == 0 && kEntryBatch % kBlockRows == 0);

using Pair = std::array<Floats, 2>;
using Block = std::array<Pair, kBlockRows>;
using Scores = std::array<float, kEntryBatch * kStrip>;

// Some entries as F32. Zeros fill up the last block of rows.
class Batch {
 public:
  // Rows a power of two apart would share a few sets of the L1 cache.
  explicit Batch(size_t width) : width_(width), stride_(round_up(width, 32) + 16) {}

  template <typename Address>
  HWY_INLINE void load(size_t count, bool f32, const Address& address) {
    count_ = count;
    for (size_t i = 0; i < count; ++i) {
      float* row = &values_[i * stride_];
      if (f32) {
        std::copy_n(reinterpret_cast<const float*>(address(i)), width_, row);
      } else {
        widen(reinterpret_cast<const hwy::float16_t*>(address(i)), row);
      }
    }
    std::fill_n(values_.data() + count * stride_, (round_up(count, kBlockRows) - count) * stride_,
                0.0F);
  }

  // [entries, kStrip]
  void score(const float* queries, Scores& scores) const {
    for (size_t lane = 0; lane < kStrip; lane += 2 * kLanes) {
      for (size_t first = 0; first < count_; first += kBlockRows) {
        Block sums;
        sums.fill({hn::Zero(kF32), hn::Zero(kF32)});
        multiply(sums, &values_[first * stride_], stride_, 1, queries + lane, width_);
        store(sums, &scores[first * kStrip + lane]);
      }
    }
  }

  // sums = sums * fades + the entries times their weights
  void gather(const Scores& weights, const float* fades, StripSums sums) const {
    for (size_t first = 0; first < sums.value_width; first += kBlockRows) {
      for (size_t lane = 0; lane < kStrip; lane += 2 * kLanes) {
        float* values = sums.values() + first * kStrip + lane;
        Block block;
        HWY_UNROLL(16)
        for (size_t i = 0; i < 2 * kBlockRows; ++i) {
          const size_t half = i % 2 * kLanes;
          block[i / 2][i % 2] = hn::LoadU(kF32, values + i / 2 * kStrip + half) *
                                hn::LoadU(kF32, fades + lane + half);
        }
        multiply(block, &values_[first], 1, stride_, &weights[lane], count_);
        store(block, values);
      }
    }
  }

 private:
  HWY_INLINE void widen(const hwy::float16_t* entry, float* row) const {
    size_t at = 0;
    for (; at + kLanes <= width_; at += kLanes) {
      hn::Store(hn::PromoteTo(kF32, hn::LoadU(kHalves, entry + at)), kF32, row + at);
    }
    hn::Store(hn::PromoteTo(kF32, hn::LoadN(kHalves, entry + at, width_ - at)), kF32, row + at);
  }

  // sums[r] += the sum over i of a[r * row_step + i * depth_step] * strip[i]
  static HWY_INLINE void multiply(Block& sums, const float* a, size_t row_step, size_t depth_step,
                                  const float* strip, size_t depth) {
    HWY_UNROLL(2)
    for (size_t i = 0; i < depth; ++i, a += depth_step, strip += kStrip) {
      const Pair heads{hn::LoadU(kF32, strip), hn::LoadU(kF32, strip + kLanes)};
      HWY_UNROLL(8)
      for (size_t r = 0; r < kBlockRows; ++r) {
        const Floats value = splat(a[r * row_step]);
        sums[r] = {hn::MulAdd(value, heads[0], sums[r][0]),
                   hn::MulAdd(value, heads[1], sums[r][1])};
      }
    }
  }

  static HWY_INLINE void store(const Block& sums, float* strip) {
    HWY_UNROLL(8)
    for (size_t r = 0; r < kBlockRows; ++r) {
      hn::StoreU(sums[r][0], kF32, strip + r * kStrip);
      hn::StoreU(sums[r][1], kF32, strip + r * kStrip + kLanes);
    }
  }

  size_t width_;
  size_t stride_;
  size_t count_ = 0;
  HWY_ALIGN std::array<float, kEntryBatch*(kMaxLatentWidth + 16)> values_;
};

template <typename Body>
HWY_INLINE void along_strip(const Body& body) {
  for (size_t at = 0; at < kStrip; at += kLanes) body(WholeVector{at});
}

// A lower exponent adds nothing, and its subnormal result would slow the products down.
HWY_INLINE Floats share(Floats exponent) {
  return hn::IfThenZeroElse(hn::Lt(exponent, splat(-60)), hn::Exp(kF32, exponent));
}

// Turns scores into weights under the new top scores, and says how much earlier sums fade.
void weigh(Scores& scores, size_t count, StripSums sums, float* fades) {
  along_strip([&](WholeVector v) HWY_ATTR {
    Floats top = v.load(sums.top_scores());
    for (size_t i = 0; i < count; ++i) top = hn::Max(top, v.load(&scores[i * kStrip]));
    const Floats fade = share(v.load(sums.top_scores()) - top);
    Floats total = v.load(sums.weights()) * fade;
    for (size_t i = 0; i < count; ++i) {
      const Floats weight = share(v.load(&scores[i * kStrip]) - top);
      v.store(weight, &scores[i * kStrip]);
      total += weight;
    }
    v.store(top, sums.top_scores());
    v.store(total, sums.weights());
    v.store(fade, fades);
  });
}

void attend(const float* queries, size_t width, const EntryList& entries, size_t first, size_t end,
            StripSums out) {
  std::fill_n(out.data, StripSums::floats(out.value_width), 0.0F);
  std::fill_n(out.top_scores(), kStrip, std::numeric_limits<float>::lowest());
  Batch batch(width);
  HWY_ALIGN Scores scores;
  HWY_ALIGN std::array<float, kStrip> fades;
  for (; first < end; first += kEntryBatch) {
    const size_t count = std::min(kEntryBatch, end - first);
    batch.load(count, entries.f32, [&](size_t i) { return entries[first + i]; });
    batch.score(queries, scores);
    weigh(scores, count, out, fades.data());
    batch.gather(scores, fades.data(), out);
  }
}

void merge(StripSums total, StripSums next) {
  along_strip([&](WholeVector v) HWY_ATTR {
    const Floats top = hn::Max(v.load(total.top_scores()), v.load(next.top_scores()));
    const Floats fade = share(v.load(total.top_scores()) - top);
    const Floats fade_next = share(v.load(next.top_scores()) - top);
    v.store(top, total.top_scores());
    // The values follow the weights.
    for (size_t at = 0; at <= total.value_width * kStrip; at += kStrip) {
      const Floats faded = v.load(total.weights() + at) * fade;
      v.store(hn::MulAdd(v.load(next.weights() + at), fade_next, faded), total.weights() + at);
    }
  });
}

void score(std::span<const float> strips, const LatentKvTable& keys, bool f32, size_t first,
           std::span<float> out) {
  Batch batch(keys.width);
  HWY_ALIGN Scores products;
  std::ranges::fill(out, 0.0F);
  for (size_t at = 0; at < out.size(); at += kEntryBatch) {
    const size_t count = std::min(kEntryBatch, out.size() - at);
    batch.load(count, f32, [&](size_t i) { return entry_address(keys, first + at + i, f32); });
    for (size_t strip = 0; strip < strips.size(); strip += (keys.width + 1) * kStrip) {
      batch.score(&strips[strip], products);
      const float* weights = &strips[strip + keys.width * kStrip];
      for (size_t i = 0; i < count; ++i) {
        Floats sum = hn::Zero(kF32);
        along_strip([&](WholeVector v) HWY_ATTR {
          sum = hn::MulAdd(hn::ZeroIfNegative(v.load(&products[i * kStrip])), v.load(weights), sum);
        });
        out[at + i] += hn::ReduceSum(kF32, sum);
      }
    }
  }
}

void store(const float* values, size_t width, uint8_t* entry, bool f32) {
  if (f32) {
    std::copy_n(values, width, reinterpret_cast<float*>(entry));
    return;
  }
  for_each_vector(width, [&](auto v) HWY_ATTR {
    hn::StoreN(hn::DemoteTo(kHalves, v.load(values)), kHalves,
               reinterpret_cast<hwy::float16_t*>(entry) + v.at, width - v.at);
  });
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(attend);
HWY_EXPORT(merge);
HWY_EXPORT(score);
HWY_EXPORT(store);

const uint8_t* EntryList::operator[](size_t index) const {
  if (index >= attention.from_table(position)) {
    const std::array ring{reinterpret_cast<uint8_t*>(sequence.state)};
    return entry_address({attention.ring, {ring}},
                         attention.ring.visible(position) - (size() - index), f32);
  }
  return entry_address({attention.table, sequence.pages},
                       chosen ? static_cast<size_t>(chosen[index]) : index, f32);
}

uint8_t* entry_address(const LatentKvTable& table, size_t index, bool f32) {
  const std::span pages = table.state.pages;
  return pages[index / table.per_page % pages.size()] + table.state.offset +
         index % table.per_page * table.width * (f32 ? sizeof(float) : sizeof(uint16_t));
}

void store_entry(const float* values, size_t width, uint8_t* entry, bool f32) {
  HWY_DYNAMIC_DISPATCH(store)(values, width, entry, f32);
}

void transpose_heads(const float* heads, size_t count, size_t width, float factor, float* strip) {
  for (size_t i = 0; i < width; ++i, strip += kStrip) {
    for (size_t head = 0; head < count; ++head) strip[head] = heads[head * width + i] * factor;
    std::fill(strip + count, strip + kStrip, 0.0F);
  }
}

void attend_strip(const float* queries, size_t width, const EntryList& entries, size_t first,
                  size_t end, StripSums out) {
  HWY_DYNAMIC_DISPATCH(attend)(queries, width, entries, first, end, out);
}

void merge_strips(StripSums total, StripSums next) { HWY_DYNAMIC_DISPATCH(merge)(total, next); }

void score_keys(std::span<const float> strips, const LatentKvTable& keys, bool f32, size_t first,
                std::span<float> scores) {
  HWY_DYNAMIC_DISPATCH(score)(strips, keys, f32, first, scores);
}

}  // namespace spillway::cpu
#endif
