// Codes as signed bytes, which meet 16-bit activations.
#if defined(SPILLWAY_SIGNED_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_SIGNED_BYTES_INL_H
#undef SPILLWAY_SIGNED_BYTES_INL_H
#else
#define SPILLWAY_SIGNED_BYTES_INL_H
#endif

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

using SignedBytes = Group<WordDot, 32>;

// Sets the i-th four codes of a group: the even ones, then the odd ones.
HWY_INLINE void fill(SignedBytes& group, size_t i, Words codes) {
  const auto pairs = hn::BitCast(kI16, codes);
  group.codes[2 * i] = hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs));
  group.codes[2 * i + 1] = hn::ShiftRight<8>(pairs);
}

// The same, from codes that are one more than their values.
HWY_INLINE void fill_ternary(SignedBytes& group, size_t i, Words codes) {
  fill(group, i, hn::BitCast(kU32, hn::BitCast(kU8, codes) - hn::Set(kU8, 1)));
}

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
