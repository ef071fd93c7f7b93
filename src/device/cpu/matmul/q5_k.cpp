#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/q5_k.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/k_scales-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Q5KUnpacker {
  using Format = formats::Q5K;
  using Unpacked =
      ByteGroup<32, ByteCodes{.most = 31, .has_offset = true, .scale_width = kWideScale}>;
  static constexpr size_t kStep = 256;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const KScales scales(slice);
    const auto fifth_bits = load_run<8>(slice.codes, slice.at + Format::kHighBitsAt);
    HWY_UNROLL(4)
    for (size_t pair = 0; pair < 4; ++pair) {
      const auto words = load_run<8>(slice.codes, slice.at + Format::kCodesAt + 32 * pair);
      HWY_UNROLL(2)
      for (size_t high = 0; high < 2; ++high) {
        const size_t index = 2 * pair + high;
        Unpacked group;
        HWY_UNROLL(8)
        for (size_t i = 0; i < 8; ++i) {
          group.codes[i] = nibbles(words[i], high == 1) |
                           byte_bits(fifth_bits[i], static_cast<int>(index) - 4, 0x10);
        }
        scales.apply(group, index);
        sink(group);
      }
    }
  }
};

MatmulKernels q5_k_kernels() { return make_kernels<Q5KUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(q5_k_kernels);

MatmulKernels kernels_for(formats::Q5K /*format*/) { return HWY_DYNAMIC_DISPATCH(q5_k_kernels)(); }

}  // namespace spillway::cpu
#endif
