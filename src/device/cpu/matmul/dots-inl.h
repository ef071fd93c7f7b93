// The ways in which unpacked weights meet activations. Each says:
//   kForm, Block  how it takes activations
//   Group         how it takes weights, which take() makes from what an encoding unpacks into
//   kColumns      how many columns one vector of weights holds
//   kRun          how many such vectors step() may add up as a Partial, which widen() makes a Total
#if defined(SPILLWAY_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_DOTS_INL_H
#undef SPILLWAY_DOTS_INL_H
#else
#define SPILLWAY_DOTS_INL_H
#endif

#include <algorithm>
#include <array>
#include <bit>

#include "device/cpu/dot_products-inl.h"
#include "device/cpu/matmul/groups-inl.h"
#include "device/cpu/matmul/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

template <size_t kWidth, bool kScaled>
struct FloatDot {
  static constexpr InputForm kForm{};
  static constexpr size_t kColumns = 1;
  static constexpr size_t kRun = kWidth;
  using Block = FloatBlock;
  using Group = FloatGroup<kWidth, kScaled>;
  using Partial = float;
  using Total = float;

  static HWY_INLINE void take(const Group& group, const auto& sink) { sink(group); }
  template <size_t kPairsWidth, ColumnOrder kOrder>
  static HWY_INLINE void take(const Bf16Group<kPairsWidth, kScaled, kOrder>& pairs,
                              const auto& sink) {
    constexpr size_t kApart = kOrder == ColumnOrder::kWidened ? 2 : 1;
    HWY_UNROLL(2)
    for (size_t first = 0; first < kPairsWidth; first += kWidth) {
      Group group;
      group.scale = pairs.scale;
      HWY_UNROLL(8)
      for (size_t i = 0; i < kWidth / 2; ++i) {
        const size_t column = 2 * i - i % kApart;
        group.codes[column] = low_bf16(pairs.codes[first / 2 + i]);
        group.codes[column + kApart] = high_bf16(pairs.codes[first / 2 + i]);
      }
      sink(group);
    }
  }

  static HWY_INLINE Floats step(Floats sum, Floats w, Words x) {
    return hn::MulAdd(w, hn::BitCast(kF32, x), sum);
  }
};

template <size_t kWidth, bool kScaled, ColumnOrder kOrder>
struct Bf16Dot {
  static constexpr InputForm kForm{InputForm::kBfloat16, kOrder};
  static constexpr size_t kColumns = 2;
  static constexpr size_t kRun = kWidth / kColumns;
  using Block = Bf16Block;
  using Group = Bf16Group<kWidth, kScaled, kOrder>;
  using Partial = float;
  using Total = float;

  static HWY_INLINE void take(const Group& group, const auto& sink) { sink(group); }
  static HWY_INLINE Floats step(Floats sum, Words w, Words x) { return add_bf16_pairs(sum, w, x); }
};

// Without VNNI, x86 sums products of bytes in 16 bits, which a long run would overflow.
template <size_t kWidth, ByteCodes kCodes, bool kVnni>
struct ByteDot {
  static constexpr InputForm kForm{InputForm::kInt8, kCodes.order, kCodes.scale_width, kWidth,
                                   kCodes.zero};
  static constexpr size_t kColumns = 4;
  static constexpr size_t kRun = std::min<size_t>(
      kWidth / kColumns, kVnni ? kWidth : std::bit_floor(32767U / (2 * 127 * kCodes.most)));
  using Block = ByteBlock;
  using Group = ByteGroup<kWidth, kCodes>;
  using Partial = std::conditional_t<kVnni, int32_t, int16_t>;
  using Total = int32_t;

  static HWY_INLINE void take(const Group& group, const auto& sink) { sink(group); }
  static HWY_INLINE Vector<int32_t> step(Vector<int32_t> sum, Words w, Words x) {
    return add_byte_quads(sum, w, x);
  }
  static HWY_INLINE Vector<int16_t> step(Vector<int16_t> sum, Words w, Words x) {
    return sum + hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, w), hn::BitCast(kI8, x));
  }
  static HWY_INLINE Vector<int32_t> widen(Vector<int16_t> sum) {
    return hn::WidenMulPairwiseAdd(kI32, sum, hn::Set(kI16, 1));
  }
};

// Signed bytes against 16-bit activations. Without VNNI this takes no more multiplications than the
// tricks that keep products of bytes from saturating.
struct WordDot {
  static constexpr InputForm kForm{InputForm::kInt16, ColumnOrder::kWidened};
  static constexpr size_t kColumns = 2;
  static constexpr size_t kRun = WordGroup::kWidth / kColumns;
  using Block = WordBlock;
  using Group = WordGroup;
  using Partial = int32_t;
  using Total = int32_t;

  template <ByteCodes kCodes>
  static HWY_INLINE void take(const ByteGroup<Group::kWidth, kCodes>& bytes, const auto& sink) {
    Group group;
    group.scale = bytes.scale;
    HWY_UNROLL(8)
    for (size_t i = 0; i < bytes.codes.size(); ++i) {
      const auto pairs = hn::BitCast(kI16, flip_signs(bytes.codes[i]));
      group.codes[2 * i] = hn::BitCast(kU32, hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)));
      group.codes[2 * i + 1] = hn::BitCast(kU32, hn::ShiftRight<8>(pairs));
    }
    sink(group);
  }
  static HWY_INLINE Vector<int32_t> step(Vector<int32_t> sum, Words w, Words x) {
    return add_word_pairs<kHasVnni<false>>(sum, w, x);
  }
};

// The way for each kind of group: the fastest with and without the target's extension, and the one
// that rounds activations least.
template <typename Unpacked>
struct DotsFor;

template <size_t kWidth, bool kScaled>
struct DotsFor<FloatGroup<kWidth, kScaled>> {
  using Precise = FloatDot<kWidth, kScaled>;
  template <bool kExtended>
  using Fastest = Precise;
};

template <size_t kWidth, bool kScaled, ColumnOrder kOrder>
struct DotsFor<Bf16Group<kWidth, kScaled, kOrder>> {
  using Precise = FloatDot<16, kScaled>;
  template <bool kExtended>
  using Fastest =
      std::conditional_t<kHasBf16Dot<kExtended>, Bf16Dot<kWidth, kScaled, kOrder>, Precise>;
};

template <size_t kWidth, ByteCodes kCodes>
struct DotsFor<ByteGroup<kWidth, kCodes>> {
  using Precise =
      std::conditional_t<kCodes.most == 255, WordDot, ByteDot<kWidth, kCodes, kHasVnni<false>>>;
  template <bool kExtended>
  using Fastest = std::conditional_t<kHasVnni<kExtended>, ByteDot<kWidth, kCodes, true>, Precise>;
};

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
