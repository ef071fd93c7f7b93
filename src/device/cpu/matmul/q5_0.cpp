#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/q5_0.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Q50Unpacker {
  using Format = formats::Q50;
  using Unpacked = ByteGroup<32, ByteCodes{.most = 31, .zero = Format::kZero}>;
  static constexpr size_t kStep = 32;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto head = load_words(slice.codes, slice.at);
    const Words high = hn::ShiftRight<16>(head[0]) | hn::ShiftLeft<16>(head[1]);
    const auto low = load_words(slice.codes, slice.at + Format::kCodesAt);
    Unpacked group;
    HWY_UNROLL(8)
    for (size_t i = 0; i < 8; ++i) group.codes[i] = five_bit_codes(low, high, i);
    group.scale = low_f16(head[0]);
    sink(group);
  }
};

MatmulKernels q5_0_kernels() { return make_kernels<Q50Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(q5_0_kernels);

MatmulKernels kernels_for(formats::Q50 /*format*/) { return HWY_DYNAMIC_DISPATCH(q5_0_kernels)(); }

}  // namespace spillway::cpu
#endif
