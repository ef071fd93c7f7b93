#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/q1_0.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Q10Unpacker {
  using Format = formats::Q10;
  using Unpacked = ByteGroup<32, ByteCodes{.most = 2, .zero = 1}>;
  static constexpr size_t kStep = 128;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    Unpacked group;
    group.scale = low_f16(load_words(slice.codes, slice.at)[0]);
    for (const Words bits : load_words(slice.codes, slice.at + Format::kCodesAt)) {
      HWY_UNROLL(8)
      for (size_t i = 0; i < 8; ++i) {
        group.codes[i] = byte_bits(spread_fields<1>(bits, 4 * i), -1, 2);
      }
      sink(group);
    }
  }
};

MatmulKernels q1_0_kernels() { return make_kernels<Q10Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(q1_0_kernels);

MatmulKernels kernels_for(formats::Q10 /*format*/) { return HWY_DYNAMIC_DISPATCH(q1_0_kernels)(); }

}  // namespace spillway::cpu
#endif
