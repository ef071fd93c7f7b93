#include "device/cpu/matmul/inputs.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/inputs.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t kBlockVectors = kInputBlock / kLanes;
constexpr size_t kRunBlocks = kInputPadding / kInputBlock;

using Places = std::array<int32_t, kInputBlock>;

// The column that each place of a block holds.
constexpr Places places_of(ColumnOrder order) {
  constexpr std::array kWidths{1, 4, 8, 16, 32};
  constexpr std::array kSteps{1, 2, 2, 4, 8};
  const int width = kWidths[static_cast<size_t>(order)];
  const int step = kSteps[static_cast<size_t>(order)];
  const int run = width / step;
  Places places{};
  for (int i = 0; i < int{kInputBlock}; ++i) {
    places[i] = i / width * width + i % run * step + i % width / run;
  }
  return places;
}

// Vector `v` of a block, in the given order.
template <ColumnOrder kOrder>
HWY_INLINE Floats load_in_order(const float* block, size_t v) {
  alignas(64) static constexpr Places kPlaces = places_of(kOrder);
  const auto places = hn::Load(kI32, &kPlaces[v * kLanes]);
  const auto vector = [&](size_t i) HWY_ATTR { return hn::LoadU(kF32, block + i * kLanes); };
  if constexpr (kOrder == ColumnOrder::kPlain) {
    return vector(v);
  } else if constexpr (kBlockVectors == 2) {
    return hn::TwoTablesLookupLanes(kF32, vector(0), vector(1), hn::IndicesFromVec(kF32, places));
  } else if constexpr (kPlaces[kLanes - 1] == kLanes - 1) {
    return hn::TableLookupLanes(vector(v), hn::SetTableIndices(kF32, kPlaces.data()));
  } else {
    return hn::GatherIndex(kF32, block, places);
  }
}

// Rounds a block, and returns the sums of the vectors in each of its halves.
template <ColumnOrder kOrder, typename Narrow>
HWY_INLINE std::array<Floats, 2> quantize(const float* x, float factor, Narrow* out) {
  using Unsigned = std::make_unsigned_t<Narrow>;
  const hn::Rebind<Unsigned, decltype(kU32)> narrow;
  std::array halves{splat(0), splat(0)};
  HWY_UNROLL(8)
  for (size_t v = 0; v < kBlockVectors; ++v) {
    const Floats raised = hn::MulAdd(load_in_order<kOrder>(x, v), splat(factor), splat(kRounder));
    hn::StoreU(hn::TruncateTo(narrow, hn::BitCast(kU32, raised)), narrow,
               reinterpret_cast<Unsigned*>(out) + v * kLanes);
    Floats& half = halves[2 * v / kBlockVectors];
    half =
        v % (kBlockVectors / 2) == 0 ? raised - splat(kRounder) : half + (raised - splat(kRounder));
  }
  return halves;
}

// The scales of a row's integers, one after another.
class Scales {
 public:
  explicit Scales(float limit) : limit_(limit) {}

  // Moves on to the scale of `count` values, and returns the last scale in units of it.
  HWY_INLINE float advance(const float* x, size_t count) {
    Floats peaks = hn::Zero(kF32);
    for (const float* end = x + count; x < end; x += kInputBlock) {
      HWY_UNROLL(8)
      for (size_t at = 0; at < kInputBlock; at += kLanes) {
        peaks = hn::Max(peaks, hn::Abs(hn::LoadU(kF32, x + at)));
      }
    }
    const float peak = hn::ReduceMax(kF32, peaks);
    if (peak == 0) return 1;  // so padding, which a kernel may skip, changes nothing
    least_ = std::max(least_, peak * kDeepestDrop);
    const float last = std::exchange(peak_, std::max(peak, least_));
    factor_ = limit_ / peak_;
    return last / peak_;
  }

  float scale() const { return peak_ / limit_; }
  float factor() const { return factor_; }

 private:
  // Earlier sums would overflow in units of a far smaller scale. They hide its terms anyway.
  static constexpr float kDeepestDrop = 0x1p-24F;

  float limit_;
  float least_ = 1e-30F;
  float peak_ = 0;
  float factor_ = 0;
};

// Each of these fills kRunBlocks blocks.
template <ColumnOrder kOrder>
HWY_INLINE void fill(const InputForm& /*form*/, const float* x, Scales& /*scales*/,
                     FloatBlock* out) {
  std::memcpy(out, x, kRunBlocks * sizeof(FloatBlock));
}

template <ColumnOrder kOrder>
HWY_INLINE void fill(const InputForm& /*form*/, const float* x, Scales& /*scales*/,
                     Bf16Block* out) {
  const hn::Rebind<hwy::bfloat16_t, decltype(kF32)> bf16;
  for (size_t i = 0; i < kRunBlocks; ++i, x += kInputBlock) {
    HWY_UNROLL(8)
    for (size_t v = 0; v < kBlockVectors; ++v) {
      hn::StoreU(hn::DemoteTo(bf16, load_in_order<kOrder>(x, v)), bf16,
                 reinterpret_cast<hwy::bfloat16_t*>(&out[i].values[v * kLanes]));
    }
  }
}

template <ColumnOrder kOrder>
HWY_INLINE void fill(const InputForm& /*form*/, const float* x, Scales& scales, WordBlock* out) {
  for (size_t i = 0; i < kRunBlocks; ++i, x += kInputBlock) {
    out[i].rescale = scales.advance(x, kInputBlock);
    quantize<kOrder>(x, scales.factor(), out[i].values.data());
  }
}

template <ColumnOrder kOrder>
HWY_INLINE void fill(const InputForm& form, const float* x, Scales& scales, ByteBlock* out) {
  // The scales come first, so that their long chains of instructions overlap.
  std::array<float, kRunBlocks> factors;
  for (size_t i = 0; i < kRunBlocks; ++i) {
    const bool is_first = (i * kInputBlock & (form.scale_width - 1)) == 0;
    out[i].rescale = is_first ? scales.advance(x + i * kInputBlock, form.scale_width) : 1;
    factors[i] = scales.factor();
  }
  HWY_ALIGN std::array<float, 2 * kRunBlocks> sums;
  HWY_ALIGN std::array<int32_t, 2 * kRunBlocks> starts;
  for (size_t first = 0; first < kRunBlocks; first += kLanes / 2) {
    std::array<Floats, kLanes> halves;
    HWY_UNROLL(8)
    for (size_t j = 0; j < kLanes; j += 2) {
      const size_t i = first + j / 2;
      const auto [low, high] =
          quantize<kOrder>(x + i * kInputBlock, factors[i], out[i].values.data());
      halves[j] = low;
      halves[j + 1] = high;
    }
    Floats totals = sum_each(halves);
    if (form.group_width == kInputBlock) totals += hn::Reverse2(kF32, totals);
    hn::Store(totals, kF32, &sums[2 * first]);
    hn::Store(hn::ConvertInRangeTo(kI32, totals * splat(-static_cast<float>(form.zero))), kI32,
              &starts[2 * first]);
  }
  for (size_t i = 0; i < kRunBlocks; ++i) {
    std::memcpy(&out[i].sums, &sums[2 * i], sizeof out[i].sums);
    std::memcpy(&out[i].starts, &starts[2 * i], sizeof out[i].starts);
  }
}

template <typename Block, ColumnOrder kOrder = ColumnOrder::kPlain>
void prepare_as(const InputForm& form, const float* x, size_t width, uint8_t* out) {
  auto* block = reinterpret_cast<Block*>(out);
  Scales scales(form.type == InputForm::kInt8 ? 127 : 32767);
  std::array<float, kInputPadding> padded;
  for (size_t at = 0; at < width; at += kInputPadding, block += kRunBlocks) {
    const float* run = x + at;
    if (at + kInputPadding > width) {
      std::fill(std::copy(run, x + width, padded.begin()), padded.end(), 0.0F);
      run = padded.data();
    }
    fill<kOrder>(form, run, scales, block);
  }
  const float last = form.type >= InputForm::kInt16 ? scales.scale() : 1;
  std::memcpy(block, &last, sizeof last);
}

template <typename Block>
void prepare_in_order(const InputForm& form, const float* x, size_t width, uint8_t* out) {
  using enum ColumnOrder;
  constexpr std::array kByOrder{prepare_as<Block, kPlain>, prepare_as<Block, kWidened>,
                                prepare_as<Block, kEvenOdd>, prepare_as<Block, kQuartered>,
                                prepare_as<Block, kStrided>};
  kByOrder[static_cast<size_t>(form.order)](form, x, width, out);
}

void prepare_blocks(const InputForm& form, const float* x, size_t width, uint8_t* out) {
  constexpr std::array kByType{prepare_as<FloatBlock>, prepare_in_order<Bf16Block>,
                               prepare_as<WordBlock, ColumnOrder::kWidened>,
                               prepare_in_order<ByteBlock>};
  kByType[form.type](form, x, width, out);
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(prepare_blocks);

void prepare_input(const InputForm& form, const float* x, size_t width, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(prepare_blocks)(form, x, width, out);
}

}  // namespace spillway::cpu
#endif
