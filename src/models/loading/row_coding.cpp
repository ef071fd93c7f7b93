#include "models/loading/row_coding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "device/cpu/targets.h"
#include "formats/quantize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "models/loading/row_coding.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spillway::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Every count of values here is a whole number of kInt4Group, and so of pairs of vectors.
constexpr hn::ScalableTag<float> kFloats;
constexpr hn::Rebind<uint8_t, decltype(kFloats)> kBytes;
constexpr hn::Rebind<uint16_t, decltype(kFloats)> kHalves;
constexpr size_t kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<decltype(kFloats)>;

// A group whose largest value is below this is zeros, lest the inverse of its scale overflow.
constexpr float kNegligible = 1e-30F;

void widen_bf16(const uint8_t* codes, size_t count, float* out) {
  const hn::Repartition<uint8_t, decltype(kHalves)> pairs;
  const hn::Rebind<hwy::bfloat16_t, decltype(kFloats)> bf16;
  for (size_t i = 0; i < count; i += kLanes) {
    const auto halves = hn::BitCast(bf16, hn::LoadU(pairs, codes + 2 * i));
    hn::StoreU(hn::PromoteTo(kFloats, halves), kFloats, out + i);
  }
}

void widen_fp8(const uint8_t* codes, size_t count, float scale, float* out) {
  const hn::Rebind<hwy::float16_t, decltype(kFloats)> f16;
  for (size_t i = 0; i < count; i += kLanes) {
    const auto bits = hn::ShiftLeft<7>(hn::PromoteTo(kHalves, hn::LoadU(kBytes, codes + i)));
    // Adding the sign to itself moves it up to a half's.
    const auto half = hn::Add(bits, hn::And(bits, hn::Set(kHalves, 0x4000)));
    const Floats values = hn::Mul(hn::PromoteTo(kFloats, hn::BitCast(f16, half)),
                                  hn::Set(kFloats, formats::Fp8::kOverHalf));
    hn::StoreU(hn::Mul(values, hn::Set(kFloats, scale)), kFloats, out + i);
  }
}

// The value farthest from zero.
HWY_INLINE float extreme_of(const float* values, size_t count) {
  Floats low = hn::Zero(kFloats);
  Floats high = low;
  for (size_t i = 0; i < count; i += kLanes) {
    low = hn::Min(low, hn::LoadU(kFloats, values + i));
    high = hn::Max(high, hn::LoadU(kFloats, values + i));
  }
  const float lowest = hn::ReduceMin(kFloats, low);
  const float highest = hn::ReduceMax(kFloats, high);
  return -lowest > highest ? lowest : highest;
}

HWY_INLINE void store_bytes(Floats whole_numbers, uint8_t* out) {
  const hn::RebindToUnsigned<decltype(kFloats)> words;
  hn::StoreU(hn::TruncateTo(kBytes, hn::BitCast(words, hn::NearestInt(whole_numbers))), kBytes,
             out);
}

float encode_int8(const float* values, size_t count, uint8_t* codes) {
  const float largest = std::abs(extreme_of(values, count));
  const Floats inverse = hn::Set(kFloats, largest < kNegligible ? 0 : 127 / largest);
  for (size_t i = 0; i < count; i += kLanes) {
    store_bytes(hn::Mul(hn::LoadU(kFloats, values + i), inverse), codes + i);
  }
  return largest / 127;
}

HWY_INLINE Floats int4_of(Floats values, float inverse) {
  const Floats scaled = hn::Mul(values, hn::Set(kFloats, inverse));
  return hn::Round(hn::Clamp(scaled, hn::Set(kFloats, -8), hn::Set(kFloats, 7)));
}

// The extreme is tried at a few places near -8, the one code that has no opposite. Each rounding
// gets the scale of least squares, and the best is kept. On normal values in groups of 64, that
// leaves 30% less squared error than a scale of the largest magnitude over 7.
float encode_int4(const float* values, size_t count, uint8_t* codes) {
  constexpr std::array kPlaces{-7.3F, -7.9F, -8.5F, -9.1F};
  const float extreme = extreme_of(values, count);
  const float unit = std::abs(extreme) < kNegligible ? 0 : 1 / extreme;

  std::array<Floats, kPlaces.size()> products;
  std::array<Floats, kPlaces.size()> squares;
  products.fill(hn::Zero(kFloats));
  squares.fill(hn::Zero(kFloats));
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats x = hn::LoadU(kFloats, values + i);
    HWY_UNROLL(4)
    for (size_t k = 0; k < kPlaces.size(); ++k) {
      const Floats code = int4_of(x, kPlaces[k] * unit);
      products[k] = hn::MulAdd(code, x, products[k]);
      squares[k] = hn::MulAdd(code, code, squares[k]);
    }
  }
  std::array<float, kPlaces.size()> scales{};
  std::array<float, kPlaces.size()> explained{};
  size_t best = 0;
  HWY_UNROLL(4)
  for (size_t k = 0; k < kPlaces.size(); ++k) {
    const float product = hn::ReduceSum(kFloats, products[k]);
    scales[k] = product / std::max(hn::ReduceSum(kFloats, squares[k]), 1.0F);
    explained[k] = product * scales[k];
    best = explained[k] > explained[best] ? k : best;
  }

  const float inverse = kPlaces[best] * unit;
  for (size_t i = 0; i < count; i += 2 * kLanes) {
    Floats even;
    Floats odd;
    hn::LoadInterleaved2(kFloats, values + i, even, odd);
    const Floats pair =
        hn::MulAdd(int4_of(odd, inverse), hn::Set(kFloats, 16), int4_of(even, inverse));
    store_bytes(hn::Add(pair, hn::Set(kFloats, 0x88)), codes + i / 2);
  }
  return scales[best];
}

}  // namespace
}  // namespace spillway::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway {
namespace {

HWY_EXPORT(widen_bf16);
HWY_EXPORT(widen_fp8);
HWY_EXPORT(encode_int8);
HWY_EXPORT(encode_int4);

template <typename Half>
void encode_halves(std::span<const float> values, uint8_t* codes) {
  for (const float value : values) {
    const auto half = hwy::ConvertScalarTo<Half>(value);
    std::memcpy(codes, &half, sizeof half);
    codes += sizeof half;
  }
}

void encode_integers(const MatrixFormat& format, std::span<const float> values, uint8_t* codes,
                     uint8_t* scales) {
  const auto encode = format.encoding == Encoding::kInt4 ? HWY_DYNAMIC_POINTER(encode_int4)
                                                         : HWY_DYNAMIC_POINTER(encode_int8);
  const size_t group = format.grid.block_cols;
  const size_t group_bytes = encoded_bytes(format.encoding, group);
  for (size_t i = 0; i < values.size() / group; ++i) {
    const float scale = encode(&values[i * group], group, codes + i * group_bytes);
    std::memcpy(scales + i * sizeof scale, &scale, sizeof scale);
  }
}

}  // namespace

void decode_first_row(const Matrix& matrix, std::span<float> out) {
  const MatrixFormat& format = matrix.format;
  const size_t block = format.grid.block_cols;
  const bool whole_vectors = out.size() % kInt4Group == 0 && block % kInt4Group == 0;
  if (whole_vectors && format.encoding == Encoding::kBf16 && format.global == GlobalScale::kNone) {
    HWY_DYNAMIC_DISPATCH(widen_bf16)(matrix.codes, out.size(), out.data());
  } else if (whole_vectors && format.encoding == Encoding::kFp8 && format.has_grid()) {
    for (size_t at = 0; at < out.size(); at += block) {
      const float scale = matrix.grid_scale(0, at) * matrix.global_factor();
      const size_t count = std::min(block, out.size() - at);
      HWY_DYNAMIC_DISPATCH(widen_fp8)(matrix.codes + at, count, scale, &out[at]);
    }
  } else {
    decode_row(matrix, 0, out);
  }
}

void encode_row(const MatrixFormat& format, std::span<const float> values, uint8_t* codes,
                uint8_t* scales) {
  if (format.has_grid()) {
    encode_integers(format, values, codes, scales);
  } else if (format.encoding == Encoding::kF16) {
    encode_halves<hwy::float16_t>(values, codes);
  } else if (format.encoding == Encoding::kBf16) {
    encode_halves<hwy::bfloat16_t>(values, codes);
  } else {
    require(format.encoding == Encoding::kF32, "encode_row: cannot write this encoding");
    std::memcpy(codes, values.data(), values.size_bytes());
  }
}

}  // namespace spillway
#endif
