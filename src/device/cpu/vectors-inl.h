// Vector types and helpers that the kernels share. Like every -inl.h file, it is compiled once
// for each instruction set.
#if defined(SPILLWAY_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_VECTORS_INL_H
#undef SPILLWAY_VECTORS_INL_H
#else
#define SPILLWAY_VECTORS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Lane>
using Vector = hn::Vec<hn::ScalableTag<Lane>>;
using Floats = Vector<float>;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr hn::ScalableTag<uint32_t> kU32;
inline constexpr hn::ScalableTag<int16_t> kI16;
inline constexpr hn::ScalableTag<uint16_t> kU16;
inline constexpr hn::ScalableTag<int8_t> kI8;
inline constexpr hn::ScalableTag<uint8_t> kU8;
inline constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> kHalves;
inline constexpr size_t kLanes = hn::MaxLanes(kF32);

struct WholeVector {
  size_t at;
  HWY_INLINE Floats load(const float* row) const { return hn::LoadU(kF32, row + at); }
  HWY_INLINE void store(Floats value, float* row) const { hn::StoreU(value, kF32, row + at); }
  static HWY_INLINE Floats pad(Floats value, Floats /*padding*/) { return value; }
};

// The end of a row. The missing lanes load as zeros.
struct PartialVector {
  size_t at;
  size_t count;
  HWY_INLINE Floats load(const float* row) const { return hn::LoadN(kF32, row + at, count); }
  HWY_INLINE void store(Floats value, float* row) const {
    // A masked store is slow on some processors.
    if (count == kLanes) {
      hn::StoreU(value, kF32, row + at);
    } else {
      hn::StoreN(value, kF32, row + at, count);
    }
  }
  // Replaces the missing lanes.
  HWY_INLINE Floats pad(Floats value, Floats padding) const {
    return hn::IfThenElse(hn::FirstN(kF32, count), value, padding);
  }
};

template <typename Body>
HWY_INLINE void for_each_vector(size_t width, const Body& body) {
  size_t at = 0;
  for (; at + kLanes <= width; at += kLanes) body(WholeVector{at});
  if (at < width) body(PartialVector{at, width - at});
}

// Stops the compiler from regrouping an unrolled chain of sums, which makes it run out of
// registers.
template <typename V>
HWY_INLINE void keep_in_register([[maybe_unused]] V& vector) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
  auto raw = vector.raw;  // naming the member would leave its array in memory
  asm volatile("" : "+v"(raw));
  vector.raw = raw;
#endif
}

// In each 128 bits, 32-bit lane i of vector j changes places with lane j of vector i.
template <typename V>
HWY_INLINE std::array<V, 4> transpose_quads(const std::array<V, 4>& rows) {
  const hn::DFromV<V> d;
  const hn::Repartition<uint64_t, decltype(d)> u64;
  const auto low01 = hn::BitCast(u64, hn::InterleaveLower(d, rows[0], rows[1]));
  const auto high01 = hn::BitCast(u64, hn::InterleaveUpper(d, rows[0], rows[1]));
  const auto low23 = hn::BitCast(u64, hn::InterleaveLower(d, rows[2], rows[3]));
  const auto high23 = hn::BitCast(u64, hn::InterleaveUpper(d, rows[2], rows[3]));
  return {hn::BitCast(d, hn::InterleaveLower(u64, low01, low23)),
          hn::BitCast(d, hn::InterleaveUpper(u64, low01, low23)),
          hn::BitCast(d, hn::InterleaveLower(u64, high01, high23)),
          hn::BitCast(d, hn::InterleaveUpper(u64, high01, high23))};
}

HWY_INLINE Floats splat(float value) { return hn::Set(kF32, value); }

// Added to a small float, this rounds it, and leaves the integer in the sum's low bits.
inline constexpr float kRounder = 0x1.8p23F;

// Lane i gets the sum of vector i's lanes.
template <size_t kCount>
HWY_INLINE Floats sum_each(const std::array<Floats, kCount>& vectors) {
  if constexpr (kCount == 1) {
    return vectors[0];
  } else {
    std::array<Floats, kCount / 2> halved;
    HWY_UNROLL(8)
    for (size_t i = 0; i < kCount / 2; ++i) {
      halved[i] = hn::ConcatEven(kF32, vectors[2 * i + 1], vectors[2 * i]) +
                  hn::ConcatOdd(kF32, vectors[2 * i + 1], vectors[2 * i]);
    }
    return sum_each(halved);
  }
}

HWY_INLINE Floats sigmoid(Floats x) {
  // Highway's Exp does not saturate.
  return splat(1) / (splat(1) + hn::Exp(kF32, hn::Min(hn::Neg(x), splat(87))));
}

HWY_INLINE Floats silu(Floats x) { return x * sigmoid(x); }

HWY_INLINE float sum_of_squares(const float* row, size_t width) {
  // One chain of sums would leave the processor waiting.
  std::array sums{splat(0), splat(0), splat(0), splat(0)};
  const size_t whole = width / (4 * kLanes) * (4 * kLanes);
  for (size_t at = 0; at < whole; at += 4 * kLanes) {
    HWY_UNROLL(4)
    for (size_t i = 0; i < 4; ++i) {
      const Floats values = hn::LoadU(kF32, row + at + i * kLanes);
      sums[i] = hn::MulAdd(values, values, sums[i]);
    }
  }
  Floats sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  for_each_vector(width - whole, [&](auto v) HWY_ATTR {
    sum = hn::MulAdd(v.load(row + whole), v.load(row + whole), sum);
  });
  return hn::ReduceSum(kF32, sum);
}

// row += factor * other
HWY_INLINE void add_scaled(float* row, const float* other, float factor, size_t width) {
  for_each_vector(width, [&](auto v) HWY_ATTR {
    v.store(hn::MulAdd(v.load(other), splat(factor), v.load(row)), row);
  });
}

// row *= factor
HWY_INLINE void scale(float* row, float factor, size_t width) {
  for_each_vector(width, [&](auto v) HWY_ATTR { v.store(v.load(row) * splat(factor), row); });
}

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
