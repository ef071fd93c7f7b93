#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/fp4.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/e2m1-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Fp4Unpacker {
  using Format = formats::Fp4;
  using Unpacked = E2m1Group<32, ColumnOrder::kEvenOdd>;
  static constexpr size_t kStep = 128;
  // Whatever follows a row's scales meets zeros, so it must not overflow.
  static constexpr uint8_t kLargestExponent = 250;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto exponents = hn::BitCast(kU8, slice.load_scales(slice.column / 32));
    const Words scales = hn::BitCast(kU32, hn::Min(exponents, hn::Set(kU8, kLargestExponent)));
    HWY_UNROLL(4)
    for (size_t block = 0; block < 4; ++block) {
      const auto words = load_words(slice.codes, slice.at + block * Format::kBlockBytes);
      Unpacked group;
      HWY_UNROLL(8)
      for (size_t i = 0; i < 8; ++i) group.codes[i] = raised_e2m1(words[i / 2], i % 2 == 1);
      scale_e2m1(group, ue8m0(scales, block));
      sink(group);
    }
  }
};

MatmulKernels fp4_kernels() { return make_kernels<Fp4Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(fp4_kernels);

MatmulKernels kernels_for(formats::Fp4 /*format*/) { return HWY_DYNAMIC_DISPATCH(fp4_kernels)(); }

}  // namespace spillway::cpu
#endif
