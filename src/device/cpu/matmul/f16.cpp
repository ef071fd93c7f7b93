#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/f16.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct F16Unpacker {
  using Format = formats::F16;
  using Unpacked = FloatGroup<16>;
  static constexpr size_t kStep = 16;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto words = load_run<8>(slice.codes, slice.at);
    Unpacked group;
    HWY_UNROLL(4)
    for (size_t i = 0; i < 4; ++i) {
      const auto values = all_f16(words[2 * i], words[2 * i + 1]);
      group.codes[4 * i] = values[0];
      group.codes[4 * i + 1] = values[2];
      group.codes[4 * i + 2] = values[1];
      group.codes[4 * i + 3] = values[3];
    }
    sink(group);
  }
};

MatmulKernels f16_kernels() { return make_kernels<F16Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(f16_kernels);

MatmulKernels kernels_for(formats::F16 /*format*/) { return HWY_DYNAMIC_DISPATCH(f16_kernels)(); }

}  // namespace spillway::cpu
#endif
