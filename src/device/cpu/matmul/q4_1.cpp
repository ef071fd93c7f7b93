#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/q4_1.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Q41Unpacker {
  using Format = formats::Q41;
  using Unpacked = ByteGroup<32, ByteCodes{.most = 15, .has_offset = true}>;
  static constexpr size_t kStep = 32;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto words = load_run<8>(slice.codes, slice.at);
    Unpacked group;
    HWY_UNROLL(8)
    for (size_t i = 0; i < 8; ++i)
      group.codes[i] = nibbles(words[Format::kCodesAt / 4 + i % 4], i >= 4);
    group.scale = low_f16(words[0]);
    group.offset = low_f16(hn::ShiftRight<16>(words[0]));
    sink(group);
  }
};

MatmulKernels q4_1_kernels() { return make_kernels<Q41Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(q4_1_kernels);

MatmulKernels kernels_for(formats::Q41 /*format*/) { return HWY_DYNAMIC_DISPATCH(q4_1_kernels)(); }

}  // namespace spillway::cpu
#endif
