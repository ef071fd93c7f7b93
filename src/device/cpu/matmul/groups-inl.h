// What an encoding unpacks into: kWidth columns of a panel, with a row in each 32-bit lane.
#if defined(SPILLWAY_GROUPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_GROUPS_INL_H
#undef SPILLWAY_GROUPS_INL_H
#else
#define SPILLWAY_GROUPS_INL_H
#endif

#include <array>
#include <type_traits>

#include "device/cpu/matmul/inputs.h"
#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

struct Absent {};

template <bool kPresent>
using FloatsIf = std::conditional_t<kPresent, Floats, Absent>;

// A weight is its code, times any scale.
template <size_t kColumns, bool kScaled = false>
struct FloatGroup {
  static constexpr size_t kWidth = kColumns;
  static constexpr bool kHasScale = kScaled;
  static constexpr bool kHasOffset = false;

  std::array<Floats, kWidth> codes;
  [[no_unique_address]] FloatsIf<kScaled> scale;
};

// The same, with two BF16 values in each lane.
template <size_t kColumns, bool kScaled = false, ColumnOrder kOrder = ColumnOrder::kPlain>
struct Bf16Group {
  static constexpr size_t kWidth = kColumns;
  static constexpr bool kHasScale = kScaled;
  static constexpr bool kHasOffset = false;

  std::array<Vector<uint32_t>, kWidth / 2> codes;
  [[no_unique_address]] FloatsIf<kScaled> scale;
};

// Blocks of 256 weights meet activations with a scale for this many. See docs/architecture.md.
inline constexpr int kWideScale = 128;

struct ByteCodes {
  int most;
  int zero = 0;
  bool has_offset = false;
  ColumnOrder order = ColumnOrder::kPlain;
  int scale_width = kInputBlock;  // of the activations
};

// A weight is (code - zero) * scale, plus any offset. Each lane has four codes.
template <size_t kColumns, ByteCodes kCodes>
struct ByteGroup {
  static constexpr size_t kWidth = kColumns;
  static constexpr bool kHasOffset = kCodes.has_offset;

  std::array<Vector<uint32_t>, kWidth / 4> codes;
  Floats scale;
  [[no_unique_address]] FloatsIf<kHasOffset> offset;
};

// Signed bytes, with their top bits flipped.
using SignedBytes = ByteGroup<32, ByteCodes{.most = 255, .zero = 128}>;

HWY_INLINE Vector<uint32_t> flip_signs(Vector<uint32_t> bytes) {
  return bytes ^ hn::Set(kU32, 0x80808080U);
}

// Those again, as two signed 16-bit codes in each lane.
struct WordGroup {
  static constexpr size_t kWidth = 32;
  static constexpr bool kHasOffset = false;

  std::array<Vector<uint32_t>, kWidth / 2> codes;
  Floats scale;
};

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
