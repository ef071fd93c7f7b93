#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/iq1_m.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/codebook-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Iq1MUnpacker {
  using Format = formats::Iq1M;
  // Counted in deltas and raised by this, every value is a whole number from 0 up.
  static constexpr int kZero = 9;
  using Unpacked = ByteGroup<16, ByteCodes{.most = 2 * kZero,
                                           .zero = kZero,
                                           .order = ColumnOrder::kQuartered,
                                           .scale_width = kWideScale}>;
  static constexpr size_t kStep = 256;

  // As Format::scale_bits.
  static HWY_INLINE Floats block_scale(Words first, Words second) {
    return low_f16(word_bits(first, 12, 0xF) | word_bits(first, 24, 0xF0) |
                   word_bits(second, 4, 0xF00) | word_bits(second, 16, 0xF000));
  }

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    // A code has a level in two bits, and the sign of its delta in the fourth.
    alignas(16) static constexpr ByteTable kValues =
        make_table([](int code) { return code % 4 * 8 + (code < 8 ? 2 : 0); });
    const auto low = load_run<8>(slice.codes, slice.at);
    const auto tail = load_run<8>(slice.codes, slice.at + Format::kHighBitsAt);
    const Floats unit = block_scale(tail[4], tail[5]) * splat(formats::Iq1S::kDelta);
    for (size_t index = 0; index < 8; ++index) {
      const Words high = spread_fields<4>(tail[index / 2], index % 2 * 16);
      const auto entries = look_up_entries<formats::Iq1S>(low[index], high);
      HWY_UNROLL(2)
      for (size_t half = 0; half < 2; ++half) {
        const Words negative =
            byte_bits(shuffle_bytes(high, half == 0 ? 0x01010000 : 0x03030202), 0, 8);
        Unpacked group;
        HWY_UNROLL(4)
        for (int i = 0; i < 4; ++i)
          group.codes[i] = look_up(kValues, byte_bits(entries[half], 2 * i, 3) | negative);
        const size_t first = index / 2 % 2 * 16 + index % 2 * 6 + half * 3;
        group.scale = unit * odd_multiple(tail[4 + index / 4], first, 7);
        sink(group);
      }
    }
  }
};

MatmulKernels iq1_m_kernels() { return make_kernels<Iq1MUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(iq1_m_kernels);

MatmulKernels kernels_for(formats::Iq1M /*format*/) {
  return HWY_DYNAMIC_DISPATCH(iq1_m_kernels)();
}

}  // namespace spillway::cpu
#endif
