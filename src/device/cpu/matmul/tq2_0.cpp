#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/tq2_0.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/signed_bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Tq20Unpacker {
  using Format = formats::Tq20;
  using Unpacked = SignedBytes;
  static constexpr size_t kStep = 256;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    Unpacked group;
    group.scale = low_f16(load_words(slice.codes, slice.at + Format::kScaleAt)[0]);
    for (size_t half = 0; half < 2; ++half) {
      const auto words = load_run<8>(slice.codes, slice.at + 32 * half);
      for (int shift = 0; shift < 8; shift += 2) {
        HWY_UNROLL(8)
        for (size_t i = 0; i < 8; ++i) fill_ternary(group, i, byte_bits(words[i], shift, 3));
        sink(group);
      }
    }
  }
};

MatmulKernel tq2_0_kernel() { return make_kernel<Tq20Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(tq2_0_kernel);

MatmulKernel kernel_for(formats::Tq20 /*format*/) { return HWY_DYNAMIC_DISPATCH(tq2_0_kernel)(); }

}  // namespace spillway::cpu
#endif
