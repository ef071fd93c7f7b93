#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/bf16.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Bf16Unpacker {
  using Format = formats::Bf16;
  using Unpacked = Group<FloatDot, 16>;
  static constexpr size_t kStep = 16;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto words = load_run<8>(slice.codes, slice.at);
    Unpacked group;
    HWY_UNROLL(8)
    for (size_t i = 0; i < 8; ++i) {
      group.codes[2 * i] = low_bf16(words[i]);
      group.codes[2 * i + 1] = high_bf16(words[i]);
    }
    group.scale = splat(1);
    sink(group);
  }
};

MatmulKernel bf16_kernel() { return make_kernel<Bf16Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(bf16_kernel);

MatmulKernel kernel_for(formats::Bf16 /*format*/) { return HWY_DYNAMIC_DISPATCH(bf16_kernel)(); }

}  // namespace spillway::cpu
#endif
