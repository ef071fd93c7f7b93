#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/q8_0.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Q80Unpacker {
  using Format = formats::Q80;
  using Unpacked = SignedBytes;
  static constexpr size_t kStep = 32;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto words = load_run<8>(slice.codes, slice.at + Format::kCodesAt);
    Unpacked group;
    group.scale = low_f16(load_words(slice.codes, slice.at)[0]);
    HWY_UNROLL(8)
    for (size_t i = 0; i < 8; ++i) group.codes[i] = flip_signs(words[i]);
    sink(group);
  }
};

MatmulKernels q8_0_kernels() { return make_kernels<Q80Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(q8_0_kernels);

MatmulKernels kernels_for(formats::Q80 /*format*/) { return HWY_DYNAMIC_DISPATCH(q8_0_kernels)(); }

}  // namespace spillway::cpu
#endif
