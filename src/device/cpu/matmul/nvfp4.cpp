#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/nvfp4.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/e2m1-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Nvfp4Unpacker {
  using Format = formats::Nvfp4;
  using Unpacked = E2m1Group<16, ColumnOrder::kEvenOdd>;
  static constexpr size_t kStep = 64;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto scales = all_fp8(slice.load_scales(slice.column / 16));
    const auto words = load_run<8>(slice.codes, slice.at);
    HWY_UNROLL(4)
    for (size_t block = 0; block < 4; ++block) {
      Unpacked group;
      HWY_UNROLL(4)
      for (size_t i = 0; i < 4; ++i) {
        group.codes[i] = raised_e2m1(words[2 * block + i / 2], i % 2 == 1);
      }
      scale_e2m1(group, scales[block], formats::Fp8::kOverHalf);
      sink(group);
    }
  }
};

MatmulKernels nvfp4_kernels() { return make_kernels<Nvfp4Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(nvfp4_kernels);

MatmulKernels kernels_for(formats::Nvfp4 /*format*/) {
  return HWY_DYNAMIC_DISPATCH(nvfp4_kernels)();
}

}  // namespace spillway::cpu
#endif
