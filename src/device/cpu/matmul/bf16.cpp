#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/bf16.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Bf16Unpacker {
  using Format = formats::Bf16;
  using Unpacked = Bf16Group<16>;
  static constexpr size_t kStep = 16;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    sink(Unpacked{load_run<8>(slice.codes, slice.at)});
  }
};

MatmulKernels bf16_kernels() { return make_kernels<Bf16Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(bf16_kernels);

MatmulKernels kernels_for(formats::Bf16 /*format*/) { return HWY_DYNAMIC_DISPATCH(bf16_kernels)(); }

}  // namespace spillway::cpu
#endif
