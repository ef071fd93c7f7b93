// The three ways in which unpacked weights meet activations. Each says:
//   kForm, Block  how it takes activations
//   kColumns      how many columns one vector of weights holds
//   kRun          how many such vectors step() may add up before widen() must be called
#if defined(SPILLWAY_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_DOTS_INL_H
#undef SPILLWAY_DOTS_INL_H
#else
#define SPILLWAY_DOTS_INL_H
#endif

#include <array>
#include <bit>
#include <cstring>

#include "device/cpu/matmul/inputs.h"
#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

// Whether the instruction set multiplies unsigned by signed bytes straight into 32-bit sums.
// Older x86 has only 16-bit sums, which saturate.
inline constexpr bool kHasQuadDot = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3_DL;

// The same four bytes in every lane.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> splat_word(Tag tag, const void* bytes) {
  int32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return hn::BitCast(tag, hn::Set(kI32, word));
}

struct FloatDot {
  static constexpr InputForm kForm = InputForm::kFloats;
  static constexpr size_t kColumns = 1;
  static constexpr size_t kRun = 16;
  using Block = FloatBlock;
  using Weight = float;
  using Partial = float;
  using Total = float;

  static HWY_INLINE Floats input(const float* x) { return splat(*x); }
  static HWY_INLINE Floats step(Floats sum, Floats w, Floats x) { return hn::MulAdd(w, x, sum); }
  static HWY_INLINE Floats widen(Floats sum) { return sum; }
};

// Unsigned codes of at most kMaxCode, against 8-bit activations.
template <int kMaxCode, InputForm kOrder = InputForm::kBytes>
struct ByteDot {
  static constexpr InputForm kForm = kOrder;
  static constexpr size_t kColumns = 4;
  static constexpr size_t kRun = kHasQuadDot ? 8 : std::bit_floor(32767U / (2 * 127 * kMaxCode));
  using Block = ByteBlock;
  using Weight = uint32_t;
  using Partial = std::conditional_t<kHasQuadDot, int32_t, int16_t>;
  using Total = int32_t;

  static HWY_INLINE Vector<int8_t> input(const int8_t* x) { return splat_word(kI8, x); }
  static HWY_INLINE Vector<int32_t> step(Vector<int32_t> sum, Vector<Weight> w, Vector<int8_t> x) {
    return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kU8, w), x, sum);
  }
  static HWY_INLINE Vector<int16_t> step(Vector<int16_t> sum, Vector<Weight> w, Vector<int8_t> x) {
    return sum + hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, w), x);
  }
  static HWY_INLINE Vector<int32_t> widen(Vector<int32_t> sum) { return sum; }
  static HWY_INLINE Vector<int32_t> widen(Vector<int16_t> sum) {
    return hn::WidenMulPairwiseAdd(kI32, sum, hn::Set(kI16, 1));
  }
};

// Signed 8-bit codes widened to 16 bits, against 16-bit activations. Without a quad dot this takes
// fewer multiplier slots than the tricks that keep byte products from saturating. With one, bytes
// would be faster, but their rounding adds too much to the small error of such weights.
struct WordDot {
  static constexpr InputForm kForm = InputForm::kWords;
  static constexpr size_t kColumns = 2;
  static constexpr size_t kRun = 16;
  using Block = WordBlock;
  using Weight = int16_t;
  using Partial = int32_t;
  using Total = int32_t;

  static HWY_INLINE Vector<int16_t> input(const int16_t* x) { return splat_word(kI16, x); }
  static HWY_INLINE Vector<int32_t> step(Vector<int32_t> sum, Vector<Weight> w, Vector<int16_t> x) {
#if HWY_TARGET <= HWY_AVX3_DL
    return {_mm512_dpwssd_epi32(sum.raw, w.raw, x.raw)};
#else
    return sum + hn::WidenMulPairwiseAdd(kI32, w, x);
#endif
  }
  static HWY_INLINE Vector<int32_t> widen(Vector<int32_t> sum) { return sum; }
};

// kGroupWidth columns of a panel, unpacked. A weight is code * scale, plus an offset for ByteDot.
template <typename GroupDot, size_t kGroupWidth>
struct Group {
  using Dot = GroupDot;
  static constexpr size_t kWidth = kGroupWidth;
  static constexpr size_t kVectors = kWidth / Dot::kColumns;

  std::array<Vector<typename Dot::Weight>, kVectors> codes;
  Floats scale;
  Floats offset;
};

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
