#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/q2_0.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Q20Unpacker {
  using Format = formats::Q20;
  using Unpacked =
      ByteGroup<32, ByteCodes{.most = 3, .zero = Format::kZero, .order = ColumnOrder::kQuartered}>;
  static constexpr size_t kStep = 64;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto words = load_words(slice.codes, slice.at + Format::kCodesAt);
    Unpacked group;
    group.scale = low_f16(load_words(slice.codes, slice.at)[0]);
    HWY_UNROLL(2)
    for (size_t half = 0; half < 2; ++half) {
      HWY_UNROLL(8)
      for (int i = 0; i < 8; ++i) group.codes[i] = byte_bits(words[2 * half + i / 4], i % 4 * 2, 3);
      sink(group);
    }
  }
};

MatmulKernels q2_0_kernels() { return make_kernels<Q20Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(q2_0_kernels);

MatmulKernels kernels_for(formats::Q20 /*format*/) { return HWY_DYNAMIC_DISPATCH(q2_0_kernels)(); }

}  // namespace spillway::cpu
#endif
