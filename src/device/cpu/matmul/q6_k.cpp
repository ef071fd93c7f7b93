#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/q6_k.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Q6KUnpacker {
  using Format = formats::Q6K;
  using Unpacked =
      ByteGroup<16, ByteCodes{.most = 63, .zero = Format::kZero, .scale_width = kWideScale}>;
  static constexpr size_t kStep = 256;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const Floats unit = low_f16(load_words(slice.codes, slice.at + Format::kScaleAt)[0]);
    const auto scales = load_words(slice.codes, slice.at + Format::kGroupScalesAt);
    for (size_t half = 0; half < 2; ++half) {
      const auto low = load_run<16>(slice.codes, slice.at + 64 * half);
      const auto high = load_run<8>(slice.codes, slice.at + Format::kHighBitsAt + 32 * half);
      HWY_UNROLL(8)
      for (size_t index = 0; index < 8; ++index) {
        const int quarter = static_cast<int>(index / 2);
        Unpacked group;
        HWY_UNROLL(4)
        for (size_t i = 0; i < 4; ++i) {
          const size_t word = 4 * index + i;
          group.codes[i] = nibbles(low[word % 16], quarter >= 2) |
                           byte_bits(high[word % 8], 2 * quarter - 4, 0x30);
        }
        group.scale = unit * signed_byte(scales[2 * half + index / 4], index % 4);
        sink(group);
      }
    }
  }
};

MatmulKernels q6_k_kernels() { return make_kernels<Q6KUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(q6_k_kernels);

MatmulKernels kernels_for(formats::Q6K /*format*/) { return HWY_DYNAMIC_DISPATCH(q6_k_kernels)(); }

}  // namespace spillway::cpu
#endif
