#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "formats/fp4.h"
#include "formats/fp8.h"
#include "formats/ggml_nvfp4.h"
#include "formats/integers.h"
#include "formats/iq1_m.h"
#include "formats/iq1_s.h"
#include "formats/iq2_s.h"
#include "formats/iq2_xs.h"
#include "formats/iq2_xxs.h"
#include "formats/iq3_s.h"
#include "formats/iq3_xxs.h"
#include "formats/iq4_nl.h"
#include "formats/iq4_xs.h"
#include "formats/mxfp4.h"
#include "formats/nvfp4.h"
#include "formats/plain.h"
#include "formats/q1_0.h"
#include "formats/q2_0.h"
#include "formats/q2_k.h"
#include "formats/q3_k.h"
#include "formats/q4_0.h"
#include "formats/q4_1.h"
#include "formats/q4_k.h"
#include "formats/q5_0.h"
#include "formats/q5_1.h"
#include "formats/q5_k.h"
#include "formats/q6_k.h"
#include "formats/q8_0.h"
#include "formats/tq1_0.h"
#include "formats/tq2_0.h"
#include "formats/ue8m0.h"

namespace spillway {

// The encodings that weights can have. Each has a struct in its own header, which gives:
//   kName                      what users call it
//   kGgmlType                  its number in a GGUF file, if ggml has it
//   kBlockValues, kBlockBytes  a row is a whole number of such blocks
//   value(block, i)            the block's i-th value, before any scale stored in another tensor
// Both devices compute from value() where they have no tuned kernel.
#define SPILLWAY_WEIGHT_ENCODINGS(X) \
  X(kF32, F32)                       \
  X(kF16, F16)                       \
  X(kBf16, Bf16)                     \
  X(kFp8, Fp8)                       \
  X(kNvfp4, Nvfp4)                   \
  X(kGgmlNvfp4, GgmlNvfp4)           \
  X(kFp4, Fp4)                       \
  X(kMxfp4, Mxfp4)                   \
  X(kInt4, Int4)                     \
  X(kInt8, Int8)                     \
  X(kQ1_0, Q10)                      \
  X(kQ2_0, Q20)                      \
  X(kQ4_0, Q40)                      \
  X(kQ4_1, Q41)                      \
  X(kQ5_0, Q50)                      \
  X(kQ5_1, Q51)                      \
  X(kQ8_0, Q80)                      \
  X(kQ2K, Q2K)                       \
  X(kQ3K, Q3K)                       \
  X(kQ4K, Q4K)                       \
  X(kQ5K, Q5K)                       \
  X(kQ6K, Q6K)                       \
  X(kIq1S, Iq1S)                     \
  X(kIq1M, Iq1M)                     \
  X(kIq2Xxs, Iq2Xxs)                 \
  X(kIq2Xs, Iq2Xs)                   \
  X(kIq2S, Iq2S)                     \
  X(kIq3Xxs, Iq3Xxs)                 \
  X(kIq3S, Iq3S)                     \
  X(kIq4Nl, Iq4Nl)                   \
  X(kIq4Xs, Iq4Xs)                   \
  X(kTq1_0, Tq10)                    \
  X(kTq2_0, Tq20)

// How a matrix's values are stored.
enum class Encoding : uint8_t {
#define SPILLWAY_ENUMERATOR(name, Format) name,
  SPILLWAY_WEIGHT_ENCODINGS(SPILLWAY_ENUMERATOR)
#undef SPILLWAY_ENUMERATOR
      kUe8m0,  // only for scales
};

// Of those that weights can have, which come first.
inline constexpr size_t kEncodingCount = static_cast<size_t>(Encoding::kUe8m0);

// Calls `visitor` with the struct of an encoding that weights can have.
template <typename Visitor>
constexpr auto visit_weight_encoding(Encoding encoding, const Visitor& visitor) {
  switch (encoding) {
#define SPILLWAY_CASE(name, Format) \
  case Encoding::name:              \
    return visitor(formats::Format{});
    SPILLWAY_WEIGHT_ENCODINGS(SPILLWAY_CASE)
#undef SPILLWAY_CASE
    case Encoding::kUe8m0:
      break;
  }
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
