#include "device/cpu/gate.h"

#include "device/cpu/cpu_device.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/gate.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

void gate_row(float* x, size_t width, const float* gates, bool one_gate, Activation activation) {
  for_each_vector(width, [&](auto v) HWY_ATTR {
    const Floats gate = one_gate ? splat(*gates) : v.load(gates);
    v.store(v.load(x) * (activation == Activation::kSilu ? silu(gate) : sigmoid(gate)), x);
  });
}

void swiglu_row(float* up, const float* gates, size_t width, float limit) {
  const Floats high = splat(limit);
  for_each_vector(width, [&](auto v) HWY_ATTR {
    // With the limit first, x86 keeps a NaN.
    const Floats limited = hn::Max(hn::Neg(high), hn::Min(high, v.load(up)));
    v.store(limited * silu(hn::Min(high, v.load(gates))), up);
  });
}

void clamp_row(float* x, size_t width, float low, float high) {
  for_each_vector(
      width, [&](auto v) HWY_ATTR { v.store(hn::Clamp(v.load(x), splat(low), splat(high)), x); });
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(gate_row);
HWY_EXPORT(swiglu_row);
HWY_EXPORT(clamp_row);

void swiglu(float* up, const float* gates, size_t width, float limit) {
  HWY_DYNAMIC_DISPATCH(swiglu_row)(up, gates, width, limit);
}

void CpuDevice::gate(Rows x, Rows gates, Activation activation) {
  for_each_row(x, [&](size_t i) {
    HWY_DYNAMIC_DISPATCH(gate_row)(x.row(i), x.width, gates.row(i), gates.width == 1, activation);
  });
}

void CpuDevice::clamp(Rows x, float low, float high) {
  for_each_row(x, [&](size_t i) { HWY_DYNAMIC_DISPATCH(clamp_row)(x.row(i), x.width, low, high); });
}

}  // namespace spillway::cpu
#endif
