// The instructions that add several products to each 32-bit lane. Those of a target's extension
// (see instruction_set.h) are assembly, since the compiler refuses intrinsics beyond the target.
#if defined(SPILLWAY_DOT_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_DOT_PRODUCTS_INL_H
#undef SPILLWAY_DOT_PRODUCTS_INL_H
#else
#define SPILLWAY_DOT_PRODUCTS_INL_H
#endif

#include <cstring>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

// Four bytes in each lane, whatever they hold.
using Words = Vector<uint32_t>;

template <bool kExtended>
inline constexpr bool kHasVnni =
    !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3_DL || (kExtended && HWY_TARGET <= HWY_AVX2);

template <bool kExtended>
inline constexpr bool kHasBf16Dot = HWY_ARCH_X86 && kExtended && HWY_TARGET <= HWY_AVX3_DL;

// The same four bytes in every lane.
HWY_INLINE Words splat_word(const void* bytes) {
  uint32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return hn::Set(kU32, word);
}

// Unsigned bytes times signed ones. It needs kHasVnni.
HWY_INLINE Vector<int32_t> add_byte_quads(Vector<int32_t> sum, Words a, Words b) {
#if HWY_TARGET == HWY_AVX2
  auto raw = sum.raw;
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(raw) : "x"(a.raw), "x"(b.raw));
  return {raw};
#elif HWY_TARGET == HWY_AVX3
  auto raw = sum.raw;
  asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  return {raw};
#else
  return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kU8, a), hn::BitCast(kI8, b), sum);
#endif
}

// Signed 16-bit integers.
template <bool kVnni>
HWY_INLINE Vector<int32_t> add_word_pairs(Vector<int32_t> sum, Words a, Words b) {
#if HWY_TARGET <= HWY_AVX2
  if constexpr (kVnni) {
    auto raw = sum.raw;
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(raw) : "x"(a.raw), "x"(b.raw));
#else
    asm("vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
#endif
    return {raw};
  }
#endif
  return sum + hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, a), hn::BitCast(kI16, b));
}

// It needs kHasBf16Dot.
template <typename V>
HWY_INLINE V add_bf16_pairs(V sum, [[maybe_unused]] Words a, [[maybe_unused]] Words b) {
  auto raw = sum.raw;
#if HWY_TARGET <= HWY_AVX3_DL
  asm("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
#endif
  return {raw};
}

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
