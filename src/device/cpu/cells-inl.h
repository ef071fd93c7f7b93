// Converts between F32 and the types in which a KV cache holds its values.
#if defined(SPILLWAY_CELLS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_CELLS_INL_H
#undef SPILLWAY_CELLS_INL_H
#else
#define SPILLWAY_CELLS_INL_H
#endif

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

using Half = hwy::float16_t;
constexpr hn::Rebind<int8_t, hn::ScalableTag<float>> kCodes;

HWY_INLINE Floats load_cells(const float* cells) { return hn::LoadU(kF32, cells); }
HWY_INLINE Floats load_cells(const Half* cells) {
  const Floats values = hn::PromoteTo(kF32, hn::LoadU(kHalves, cells));
  // SSE2's emulation reads NaN and infinity as 65,536 or more, which this overflows.
  if constexpr (HWY_TARGET == HWY_SSE2) return values * splat(0x1p112F) * splat(0x1p-112F);
  return values;
}
HWY_INLINE Floats load_cells(const int8_t* cells) {
  return hn::ConvertTo(kF32, hn::PromoteTo(kI32, hn::LoadU(kCodes, cells)));
}

HWY_INLINE void store_cells(Floats values, float* cells) { hn::StoreU(values, kF32, cells); }
HWY_INLINE void store_cells(Floats values, Half* cells) {
  hn::StoreU(hn::DemoteTo(kHalves, values), kHalves, cells);
}
HWY_INLINE void store_cells(Floats values, int8_t* cells) {
  hn::StoreU(hn::DemoteTo(kCodes, hn::NearestInt(values)), kCodes, cells);
}

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
