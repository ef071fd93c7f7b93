#include "device/cpu/matmul/inputs.h"

#include <algorithm>
#include <cstring>

#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/inputs.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t kBlockVectors = kInputBlock / kLanes;
using Integers = std::array<int32_t, kInputBlock>;

// Rounds a block to whole multiples of a scale, up to `limit`, and returns the scale.
HWY_INLINE float quantize(const float* x, float limit, Integers& out) {
  Floats peaks = hn::Zero(kF32);
  HWY_UNROLL(8)
  for (size_t v = 0; v < kBlockVectors; ++v) {
    peaks = hn::Max(peaks, hn::Abs(hn::LoadU(kF32, x + v * kLanes)));
  }
  const float peak = hn::ReduceMax(kF32, peaks);
  const Floats factor = splat(limit / std::max(peak, 1e-30F));
  HWY_UNROLL(8)
  for (size_t v = 0; v < kBlockVectors; ++v) {
    hn::StoreU(hn::NearestInt(hn::LoadU(kF32, x + v * kLanes) * factor), kI32, &out[v * kLanes]);
  }
  return peak / limit;
}

// Narrows 16 bytes' worth of integers, and moves those bytes into the given order.
template <typename Narrow>
HWY_INLINE void narrow(const int32_t* from, const std::array<uint8_t, 16>& order, Narrow* to) {
  const hn::Full128<int32_t> d32;
  const hn::Full128<int16_t> d16;
  const hn::Full128<Narrow> d;
  const auto words = [&](size_t at) HWY_ATTR {
    return hn::OrderedDemote2To(d16, hn::LoadU(d32, from + at), hn::LoadU(d32, from + at + 4));
  };
  const auto indexes = hn::BitCast(d, hn::LoadU(hn::Full128<uint8_t>(), order.data()));
  if constexpr (sizeof(Narrow) == 2) {
    hn::StoreU(hn::TableLookupBytes(words(0), indexes), d, to);
  } else {
    hn::StoreU(hn::TableLookupBytes(hn::OrderedDemote2To(d, words(0), words(8)), indexes), d, to);
  }
}

HWY_INLINE void prepare_bytes(const float* x, const std::array<uint8_t, 16>& order,
                              ByteBlock& block) {
  Integers integers;
  block.scale = quantize(x, 127, integers);
  HWY_UNROLL(2)
  for (size_t half = 0; half < 2; ++half) {
    narrow(&integers[16 * half], order, &block.values[16 * half]);
    auto sum = hn::Zero(kI32);
    HWY_UNROLL(4)
    for (size_t at = 0; at < 16; at += kLanes) sum += hn::LoadU(kI32, &integers[16 * half + at]);
    block.half_sums[half] = block.scale * static_cast<float>(hn::ReduceSum(kI32, sum));
  }
  block.sum = block.half_sums[0] + block.half_sums[1];
}

HWY_INLINE void prepare_words(const float* x, WordBlock& block) {
  static constexpr std::array<uint8_t, 16> kOrder = {0, 1, 4,  5,  2,  3,  6,  7,
                                                     8, 9, 12, 13, 10, 11, 14, 15};
  Integers integers;
  block.scale = quantize(x, 32767, integers);
  HWY_UNROLL(4)
  for (size_t at = 0; at < kInputBlock; at += 8) narrow(&integers[at], kOrder, &block.values[at]);
}

FloatBlock strided(const float* x) {
  FloatBlock block;
  HWY_UNROLL(32)
  for (size_t i = 0; i < kInputBlock; ++i) block.values[i] = x[i % 4 * 8 + i / 4];
  return block;
}

const std::array<uint8_t, 16>& byte_order(InputForm form) {
  static constexpr std::array<uint8_t, 16> kInOrder = {0, 1, 2,  3,  4,  5,  6,  7,
                                                       8, 9, 10, 11, 12, 13, 14, 15};
  static constexpr std::array<uint8_t, 16> kEvenOdd = {0, 2,  4,  6,  1, 3,  5,  7,
                                                       8, 10, 12, 14, 9, 11, 13, 15};
  static constexpr std::array<uint8_t, 16> kQuartered = {0, 4, 8,  12, 1, 5, 9,  13,
                                                         2, 6, 10, 14, 3, 7, 11, 15};
  if (form == InputForm::kEvenOddBytes) return kEvenOdd;
  return form == InputForm::kQuarteredBytes ? kQuartered : kInOrder;
}

void prepare_blocks(InputForm form, const float* x, size_t width, uint8_t* out) {
  const auto& order = byte_order(form);
  for (size_t block = 0; block < round_up(width, kInputPadding) / kInputBlock; ++block) {
    const size_t at = std::min(block * kInputBlock, width);
    const float* values = x + at;
    FloatBlock padded;
    if (at + kInputBlock > width) {
      padded = {};
      std::copy(values, x + width, padded.values.begin());
      values = padded.values.data();
    }
    if (form == InputForm::kFloats) {
      std::memcpy(out + block * sizeof(FloatBlock), values, sizeof(FloatBlock));
    } else if (form == InputForm::kWords) {
      prepare_words(values, reinterpret_cast<WordBlock*>(out)[block]);
    } else if (form == InputForm::kStridedBytes) {
      prepare_bytes(strided(values).values.data(), order, reinterpret_cast<ByteBlock*>(out)[block]);
    } else {
      prepare_bytes(values, order, reinterpret_cast<ByteBlock*>(out)[block]);
    }
  }
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(prepare_blocks);

void prepare_input(InputForm form, const float* x, size_t width, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(prepare_blocks)(form, x, width, out);
}

}  // namespace spillway::cpu
#endif
