#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "formats/fp4.h"
#include "formats/fp8.h"
#include "formats/integers.h"
#include "formats/iq2_s.h"
#include "formats/iq2_xxs.h"
#include "formats/iq3_xxs.h"
#include "formats/iq4_xs.h"
#include "formats/mxfp4.h"
#include "formats/nvfp4.h"
#include "formats/plain.h"
#include "formats/q2_k.h"
#include "formats/q3_k.h"
#include "formats/q4_0.h"
#include "formats/q4_k.h"
#include "formats/q5_k.h"
#include "formats/q6_k.h"
#include "formats/q8_0.h"
#include "formats/ue8m0.h"

namespace spillway {

// How a matrix's values are stored. Each has a struct in its own header, which gives:
//   kName                      what users call it
//   kBlockValues, kBlockBytes  a row is a whole number of such blocks
//   value(block, i)            the block's i-th value, before any scale stored in another tensor
enum class Encoding : uint8_t {
  kF32,
  kF16,
  kBf16,
  kFp8,
  kNvfp4,
  kQ4_0,
  kQ8_0,
  kQ4K,
  kQ5K,
  kQ6K,
  kFp4,
  kMxfp4,
  kInt4,
  kInt8,
  kQ2K,
  kQ3K,
  kIq2Xxs,
  kIq2S,
  kIq3Xxs,
  kIq4Xs,
  kUe8m0,  // only for scales
};

// Of those that weights can have, which come first.
inline constexpr size_t kEncodingCount = static_cast<size_t>(Encoding::kUe8m0);

// Calls `visitor` with the struct of an encoding that weights can have.
template <typename Visitor>
constexpr auto visit_weight_encoding(Encoding encoding, const Visitor& visitor) {
  // clang-format off
  switch (encoding) {
    case Encoding::kF32:    return visitor(formats::F32{});
    case Encoding::kF16:    return visitor(formats::F16{});
    case Encoding::kBf16:   return visitor(formats::Bf16{});
    case Encoding::kFp8:    return visitor(formats::Fp8{});
    case Encoding::kNvfp4:  return visitor(formats::Nvfp4{});
    case Encoding::kQ4_0:   return visitor(formats::Q40{});
    case Encoding::kQ8_0:   return visitor(formats::Q80{});
    case Encoding::kQ4K:    return visitor(formats::Q4K{});
    case Encoding::kQ5K:    return visitor(formats::Q5K{});
    case Encoding::kQ6K:    return visitor(formats::Q6K{});
    case Encoding::kFp4:    return visitor(formats::Fp4{});
    case Encoding::kMxfp4:  return visitor(formats::Mxfp4{});
    case Encoding::kInt4:   return visitor(formats::Int4{});
    case Encoding::kInt8:   return visitor(formats::Int8{});
    case Encoding::kQ2K:    return visitor(formats::Q2K{});
    case Encoding::kQ3K:    return visitor(formats::Q3K{});
    case Encoding::kIq2Xxs: return visitor(formats::Iq2Xxs{});
    case Encoding::kIq2S:   return visitor(formats::Iq2S{});
    case Encoding::kIq3Xxs: return visitor(formats::Iq3Xxs{});
    case Encoding::kIq4Xs:  return visitor(formats::Iq4Xs{});
    case Encoding::kUe8m0:  break;
  }
  // clang-format on
  __builtin_unreachable();
}

// The same for any encoding.
template <typename Visitor>
constexpr auto visit_encoding(Encoding encoding, const Visitor& visitor) {
  if (encoding == Encoding::kUe8m0) return visitor(formats::Ue8m0{});
  return visit_weight_encoding(encoding, visitor);
}

struct EncodingInfo {
  std::string_view name;
  size_t block_values;
  size_t block_bytes;
};

constexpr EncodingInfo info(Encoding encoding) {
  return visit_encoding(encoding, []<typename Format>(Format) {
    return EncodingInfo{Format::kName, Format::kBlockValues, Format::kBlockBytes};
  });
}

// `values` is a whole number of blocks.
constexpr size_t encoded_bytes(Encoding encoding, size_t values) {
  return values / info(encoding).block_values * info(encoding).block_bytes;
}

}  // namespace spillway
