#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/fp8.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET <= HWY_AVX3_DL

// AVX-512 looks up the two bytes of each code's BF16, which is exact.
using Fp8Group = Bf16Group<32, true, ColumnOrder::kWidened>;
using Magnitudes = std::array<uint8_t, 128>;

constexpr Magnitudes bf16_bytes(int shift) {
  Magnitudes table{};
  for (uint8_t code = 0; code < table.size(); ++code) {
    const float value = formats::Fp8::value(&code, 0) / formats::Fp8::kOverHalf;
    table[code] = static_cast<uint8_t>(std::bit_cast<uint32_t>(value) >> shift);
  }
  return table;
}

// The instruction ignores an index's top bit, which is the sign.
HWY_INLINE Vector<uint8_t> look_up(const Magnitudes& table, Vector<uint8_t> codes) {
  return {_mm512_permutex2var_epi8(hn::LoadU(kU8, table.data()).raw, codes.raw,
                                   hn::LoadU(kU8, &table[64]).raw)};
}

HWY_INLINE void unpack_32(const Panel& panel, size_t at, Fp8Group& group, const auto& sink) {
  static constexpr Magnitudes kHigh = bf16_bytes(24);
  static constexpr Magnitudes kLow = bf16_bytes(16);
  const auto words = load_run<8>(panel, at);
  HWY_UNROLL(8)
  for (size_t i = 0; i < 8; ++i) {
    const auto codes = hn::BitCast(kU8, words[i]);
    const auto high =
        hn::BitCast(kU16, hn::OrAnd(look_up(kHigh, codes), codes, hn::Set(kU8, 0x80)));
    const auto low = hn::BitCast(kU16, look_up(kLow, codes));
    const auto upper = hn::Set(kU16, 0xFF00);
    group.codes[2 * i] =
        hn::BitCast(kU32, hn::BitwiseIfThenElse(upper, hn::ShiftLeft<8>(high), low));
    group.codes[2 * i + 1] =
        hn::BitCast(kU32, hn::BitwiseIfThenElse(upper, high, hn::ShiftRight<8>(low)));
  }
  sink(group);
}

#else

// The others go by way of F16. A wider group would not fit AVX2's registers, and its chain of sums
// would hold up the next.
using Fp8Group = FloatGroup<8, true>;
using Pairs = Vector<uint16_t>;

// Interleaves vectors i and i + 4 into vectors 2i and 2i + 1.
[[maybe_unused]] HWY_INLINE std::array<Pairs, 8> riffle(const std::array<Pairs, 8>& in) {
  std::array<Pairs, 8> out;
  HWY_UNROLL(4)
  for (size_t i = 0; i < 4; ++i) {
    out[2 * i] = hn::InterleaveLower(kU16, in[i], in[i + 4]);
    out[2 * i + 1] = hn::InterleaveUpper(kU16, in[i], in[i + 4]);
  }
  return out;
}

// Bytes [at, at + 32) of every row. The i-th vector has each row's i-th pair of bytes in its lower
// half, and its (i + 8)-th in the upper one.
HWY_INLINE std::array<Pairs, 8> load_pairs(const Panel& panel, size_t at) {
  std::array<Pairs, 8> pairs;
  if constexpr (kLanes == 8) {
    // AVX2 is slow to move lanes between halves, and this needs no such move.
    HWY_UNROLL(8)
    for (size_t i = 0; i < 8; ++i) pairs[i] = hn::BitCast(kU16, hn::LoadU(kU8, panel[i] + at));
    return riffle(riffle(riffle(pairs)));
  }
  const auto words = load_run<8>(panel, at);
  HWY_UNROLL(4)
  for (size_t i = 0; i < 4; ++i) {
    const Pairs lower = hn::BitCast(kU16, words[i]);
    const Pairs upper = hn::BitCast(kU16, words[i + 4]);
    pairs[2 * i] = hn::ConcatEven(kU16, upper, lower);
    pairs[2 * i + 1] = hn::ConcatOdd(kU16, upper, lower);
  }
  return pairs;
}

HWY_INLINE void unpack_32(const Panel& panel, size_t at, Fp8Group& group, const auto& sink) {
  const hn::ScalableTag<hwy::float16_t> two_columns;
  const hn::Half<decltype(two_columns)> one_column;
  const auto pairs = load_pairs(panel, at);
  HWY_ALIGN std::array<hwy::float16_t, 32 * kLanes> halves;  // columns 0, 16, 1, 17 and so on
  HWY_UNROLL(16)
  for (size_t i = 0; i < 16; ++i) {
    const Pairs codes = i % 2 == 0 ? hn::ShiftLeft<8>(pairs[i / 2]) : pairs[i / 2];
    hn::Store(hn::BitCast(two_columns, high_fp8_as_f16(codes)), two_columns,
              &halves[2 * i * kLanes]);
  }
  // Hidden from the compiler, which would part the columns with shuffles instead of loads.
  const hwy::float16_t* stored = halves.data();
  asm("" : "+r"(stored));
  HWY_UNROLL(4)
  for (size_t first = 0; first < 32; first += Fp8Group::kWidth) {
    HWY_UNROLL(8)
    for (size_t i = 0; i < Fp8Group::kWidth; ++i) {
      const size_t place = (first + i) % 16 * 2 + first / 16;
      group.codes[i] = hn::PromoteTo(kF32, hn::Load(one_column, stored + place * kLanes));
    }
    sink(group);
  }
}

#endif

struct Fp8Unpacker {
  using Format = formats::Fp8;
  using Unpacked = Fp8Group;
  // A scale covers this many columns, or the whole row, or in MXFP8 32 columns.
  static constexpr size_t kStep = 128;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const size_t cell_cols = slice.format.grid.block_cols;
    Unpacked group;
    group.scale = splat(Format::kOverHalf);
    for (size_t at = 0; at < kStep; at += 32) {
      if (at == 0 ? slice.format.has_grid() : cell_cols == 32) {
        group.scale = slice.grid_scales(at) * splat(Format::kOverHalf);
      }
      unpack_32(slice.codes, slice.at + at, group, sink);
    }
  }
};

MatmulKernels fp8_kernels() { return make_kernels<Fp8Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(fp8_kernels);

MatmulKernels kernels_for(formats::Fp8 /*format*/) { return HWY_DYNAMIC_DISPATCH(fp8_kernels)(); }

}  // namespace spillway::cpu
#endif
