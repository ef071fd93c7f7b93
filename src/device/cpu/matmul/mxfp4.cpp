#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/mxfp4.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/e2m1-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Mxfp4Unpacker {
  using Format = formats::Mxfp4;
  using Unpacked = E2m1Group<32>;
  static constexpr size_t kStep = 32;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto words = load_words(slice.codes, slice.at + Format::kCodesAt);
    Unpacked group;
    HWY_UNROLL(8)
    for (size_t i = 0; i < 8; ++i) group.codes[i] = raised_e2m1(words[i % 4], i >= 4);
    scale_e2m1(group, ue8m0(load_words(slice.codes, slice.at)[0], 0));
    sink(group);
  }
};

MatmulKernels mxfp4_kernels() { return make_kernels<Mxfp4Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(mxfp4_kernels);

MatmulKernels kernels_for(formats::Mxfp4 /*format*/) {
  return HWY_DYNAMIC_DISPATCH(mxfp4_kernels)();
}

}  // namespace spillway::cpu
#endif
