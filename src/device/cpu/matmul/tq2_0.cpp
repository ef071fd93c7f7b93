#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/tq2_0.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Tq20Unpacker {
  using Format = formats::Tq20;
  using Unpacked = ByteGroup<32, ByteCodes{.most = 3, .zero = 1}>;
  static constexpr size_t kStep = 256;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    Unpacked group;
    group.scale = low_f16(load_words(slice.codes, slice.at + Format::kScaleAt)[0]);
    for (size_t half = 0; half < 2; ++half) {
      const auto words = load_run<8>(slice.codes, slice.at + 32 * half);
      for (int shift = 0; shift < 8; shift += 2) {
        HWY_UNROLL(8)
        for (size_t i = 0; i < 8; ++i) group.codes[i] = byte_bits(words[i], shift, 3);
        sink(group);
      }
    }
  }
};

MatmulKernels tq2_0_kernels() { return make_kernels<Tq20Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(tq2_0_kernels);

MatmulKernels kernels_for(formats::Tq20 /*format*/) {
  return HWY_DYNAMIC_DISPATCH(tq2_0_kernels)();
}

}  // namespace spillway::cpu
#endif
