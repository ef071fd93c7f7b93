#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/f32.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct F32Unpacker {
  using Format = formats::F32;
  using Unpacked = FloatGroup<16>;
  static constexpr size_t kStep = 16;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto words = load_run<16>(slice.codes, slice.at);
    Unpacked group;
    HWY_UNROLL(16)
    for (size_t i = 0; i < 16; ++i) group.codes[i] = hn::BitCast(kF32, words[i]);
    sink(group);
  }
};

MatmulKernels f32_kernels() { return make_kernels<F32Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(f32_kernels);

MatmulKernels kernels_for(formats::F32 /*format*/) { return HWY_DYNAMIC_DISPATCH(f32_kernels)(); }

}  // namespace spillway::cpu
#endif
