// Reads a matrix in its on-disk layout so that each 32-bit lane of a vector belongs to one row.
// Unpacking is then plain arithmetic on lanes, and a dot product needs no sum across them.
#if defined(SPILLWAY_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_PANEL_INL_H
#undef SPILLWAY_PANEL_INL_H
#else
#define SPILLWAY_PANEL_INL_H
#endif

#include <algorithm>
#include <array>
#include <bit>

#include "device/cpu/dot_products-inl.h"
#include "device/cpu/lookahead-inl.h"
#include "formats/matrix.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

// kLanes consecutive rows. Past the matrix's end, the last row is repeated.
using Panel = std::array<const uint8_t*, kLanes>;

// 16 bytes from each of rows[0], rows[4], rows[8] and so on.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_every_fourth(Tag tag, const uint8_t* const* rows, size_t at) {
  if constexpr (hn::MaxLanes(tag) == 16) {
    return hn::LoadU(tag, rows[0] + at);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_every_fourth(half, rows + hn::MaxLanes(half) / 4, at),
                       load_every_fourth(half, rows, at));
  }
}

// Bytes [at, at + 16) of every row.
HWY_INLINE std::array<Words, 4> load_words(const Panel& panel, size_t at) {
  const auto rows = [&](size_t i) HWY_ATTR {
    return hn::BitCast(kU32, load_every_fourth(kU8, &panel[i], at));
  };
  return transpose_quads(std::array{rows(0), rows(1), rows(2), rows(3)});
}

// Bytes [at, at + 32) of every row. AVX-512 gets them with half as many loads.
HWY_INLINE std::array<std::array<Words, 4>, 2> load_twice(const Panel& panel, size_t at) {
#if HWY_TARGET <= HWY_AVX3
  const hn::Half<decltype(kU8)> half;
  const auto two_rows = [&](size_t i) HWY_ATTR {
    return hn::Combine(kU8, hn::LoadU(half, panel[i + 4] + at), hn::LoadU(half, panel[i] + at)).raw;
  };
  std::array<Words, 4> first;
  std::array<Words, 4> second;
  HWY_UNROLL(4)
  for (size_t i = 0; i < 4; ++i) {
    first[i] = {_mm512_shuffle_i32x4(two_rows(i), two_rows(i + 8), _MM_SHUFFLE(2, 0, 2, 0))};
    second[i] = {_mm512_shuffle_i32x4(two_rows(i), two_rows(i + 8), _MM_SHUFFLE(3, 1, 3, 1))};
  }
  return {transpose_quads(first), transpose_quads(second)};
#else
  return {load_words(panel, at), load_words(panel, at + 16)};
#endif
}

// Bytes [at, at + 4 * kCount) of every row.
template <size_t kCount>
HWY_INLINE std::array<Words, kCount> load_run(const Panel& panel, size_t at) {
  static_assert(kCount % 8 == 0);
  std::array<Words, kCount> run;
  HWY_UNROLL(4)
  for (size_t i = 0; i < kCount; i += 8) {
    const auto words = load_twice(panel, at + 4 * i);
    HWY_UNROLL(8)
    for (size_t j = 0; j < 8; ++j) run[i + j] = words[j / 4][j % 4];
  }
  return run;
}

// Moves each byte right by `shift`, or left if that is negative, and keeps the bits of `mask`.
HWY_INLINE Words byte_bits(Words words, int shift, uint8_t mask) {
  if (shift > 0) words = hn::ShiftRightSame(words, shift);
  if (shift < 0) words = hn::ShiftLeftSame(words, -shift);
  return words & hn::Set(kU32, mask * 0x01010101U);
}

HWY_INLINE Words nibbles(Words words, bool high) { return byte_bits(words, high ? 4 : 0, 0x0F); }

// The field of each word that starts at bit `first`.
HWY_INLINE Words word_bits(Words words, size_t first, uint32_t mask) {
  return hn::ShiftRightSame(words, static_cast<int>(first)) & hn::Set(kU32, mask);
}

// Twice the field and one, as ggml's codebook formats store their scales.
HWY_INLINE Floats odd_multiple(Words words, size_t first, uint32_t mask) {
  const Words doubled = first == 0 ? hn::ShiftLeft<1>(words) & hn::Set(kU32, 2 * mask)
                                   : word_bits(words, first - 1, 2 * mask);
  return hn::ConvertTo(kF32, hn::BitCast(kI32, doubled | hn::Set(kU32, 1)));
}

// Moves the four fields of kBits bits that start at bit `first` to the bottom of a byte each. The
// bits above them are left unspecified.
template <int kBits>
HWY_INLINE Words spread_fields(Words words, size_t first) {
  const Words fields = hn::ShiftRightSame(words, static_cast<int>(first));
  const Words halves = hn::BitwiseIfThenElse(hn::Set(kU32, 0xFFFF0000U),
                                             hn::ShiftLeft<16 - 2 * kBits>(fields), fields);
  return hn::BitwiseIfThenElse(hn::Set(kU32, 0xFF00FF00U), hn::ShiftLeft<8 - kBits>(halves),
                               halves);
}

// Byte j of each word becomes the byte of that word which byte j of `order` names.
HWY_INLINE Words shuffle_bytes(Words words, uint32_t order) {
  alignas(16) static constexpr std::array<uint32_t, 4> kStarts = {0, 0x04040404, 0x08080808,
                                                                  0x0C0C0C0C};
  return hn::TableLookupBytes(words, hn::LoadDup128(kU32, kStarts.data()) + hn::Set(kU32, order));
}

// Swaps the fields of b that `mask` keeps with those of a that lie kBits higher.
template <int kBits>
HWY_INLINE std::array<Words, 2> exchange(Words a, Words b, uint32_t mask) {
  const Words kept = hn::Set(kU32, mask);
  return {hn::BitwiseIfThenElse(kept, a, hn::ShiftLeft<kBits>(b)),
          hn::BitwiseIfThenElse(kept, hn::ShiftRight<kBits>(a), b)};
}

// The i-th four codes of a block of Q5_0 or Q5_1, given its nibbles and its word of fifth bits.
HWY_INLINE Words five_bit_codes(const std::array<Words, 4>& low, Words high, size_t i) {
  const auto copies = hn::BitCast(kU8, shuffle_bytes(high, i / 2 * 0x01010101U));
  const auto bits = hn::BitCast(kU8, hn::Set(kU32, 0x08040201U << i % 2 * 4));
  const auto fifth = hn::IfThenElseZero(hn::TestBit(copies, bits), hn::Set(kU8, 16));
  return nibbles(low[i % 4], i >= 4) | hn::BitCast(kU32, fifth);
}

using ByteTable = std::array<uint8_t, 16>;

constexpr ByteTable make_table(const auto& entry) {
  ByteTable table{};
  for (int i = 0; i < 16; ++i) table[i] = static_cast<uint8_t>(entry(i));
  return table;
}

// Replaces each byte, which is below 16, by its entry.
HWY_INLINE Words look_up(const ByteTable& table, Words codes) {
  return hn::BitCast(
      kU32, hn::TableLookupBytes(hn::LoadDup128(kU8, table.data()), hn::BitCast(kU8, codes)));
}

// The same for the low or the high nibble of each byte.
HWY_INLINE Words look_up_nibbles(const ByteTable& table, Words words, bool high) {
#if HWY_TARGET <= HWY_AVX3_DL
  // This shuffle needs no mask, since the bits above a nibble choose among copies of the table.
  return {_mm512_permutexvar_epi8((high ? hn::ShiftRight<4>(words) : words).raw,
                                  hn::LoadDup128(kU8, table.data()).raw)};
#else
  return look_up(table, nibbles(words, high));
#endif
}

HWY_INLINE Floats signed_byte(Words words, size_t index) {
  const Words topmost = hn::ShiftLeftSame(words, static_cast<int>(24 - 8 * index));
  return hn::ConvertTo(kF32, hn::ShiftRight<24>(hn::BitCast(kI32, topmost)));
}

// The F16 in the low half of each word.
HWY_INLINE Floats low_f16(Words words) {
  const hn::Rebind<uint16_t, decltype(kU32)> u16;
  const hn::Rebind<hwy::float16_t, decltype(kU32)> f16;
  return hn::PromoteTo(kF32, hn::BitCast(f16, hn::TruncateTo(u16, words)));
}

// The F16 in the low half of a, that in the low half of b, and then their high halves.
HWY_INLINE std::array<Floats, 4> all_f16(Words a, Words b) {
  const hn::ScalableTag<hwy::float16_t> f16;
  const auto low =
      hn::BitCast(f16, hn::ConcatEven(kU16, hn::BitCast(kU16, b), hn::BitCast(kU16, a)));
  const auto high =
      hn::BitCast(f16, hn::ConcatOdd(kU16, hn::BitCast(kU16, b), hn::BitCast(kU16, a)));
  return {hn::PromoteLowerTo(kF32, low), hn::PromoteUpperTo(kF32, low),
          hn::PromoteLowerTo(kF32, high), hn::PromoteUpperTo(kF32, high)};
}

HWY_INLINE Floats low_bf16(Words words) { return hn::BitCast(kF32, hn::ShiftLeft<16>(words)); }
HWY_INLINE Floats high_bf16(Words words) {
  return hn::BitCast(kF32, words & hn::Set(kU32, 0xFFFF0000U));
}

// The UE8M0 in one byte of each word. The first code reads as zero, and the last as infinity.
HWY_INLINE Floats ue8m0(Words words, size_t index) {
  const int shift = 8 * static_cast<int>(index) - 23;
  const Words moved =
      shift > 0 ? hn::ShiftRightSame(words, shift) : hn::ShiftLeftSame(words, -shift);
  return hn::BitCast(kF32, moved & hn::Set(kU32, 0x7F800000U));
}

// The FP8 in the high byte of each lane, as the bits of an F16 that is Fp8::kOverHalf times
// smaller.
HWY_INLINE Vector<uint16_t> high_fp8_as_f16(Vector<uint16_t> pairs) {
  return hn::BitCast(kU16, hn::ShiftRight<1>(hn::BitCast(kI16, pairs))) & hn::Set(kU16, 0xBF80);
}

// The four FP8 values of each word, divided by Fp8::kOverHalf.
HWY_INLINE std::array<Floats, 4> all_fp8(Words words) {
  const auto pairs = hn::BitCast(kU16, words);
  return all_f16(hn::BitCast(kU32, high_fp8_as_f16(hn::ShiftLeft<8>(pairs))),
                 hn::BitCast(kU32, high_fp8_as_f16(pairs)));
}

// The columns that a format unpacks at once.
struct Slice {
  const Panel& codes;
  size_t at;  // in bytes
  const Panel& scales;
  size_t column;
  const MatrixFormat& format;

  // Four bytes of each row's scales. It also fetches as many of the next panel's.
  HWY_INLINE Words load_scales(size_t offset) const {
    constexpr size_t kLead = 2048;
    const uint8_t* next = scales.back() + (scales[1] - scales[0]) + kLanes * offset;
    __builtin_prefetch(next + kLead, 0, kIntoL2);
    __builtin_prefetch(next, 0, kIntoL1);
    return load_words(scales, offset)[0];
  }

  // The grid's cells over a column of the slice. They are a power of two wide, or cover the row.
  HWY_INLINE Floats grid_scales(size_t offset = 0) const {
    const ScaleGrid& grid = format.grid;
    // What follows a row's last cell could read as NaN.
    const size_t cell =
        std::min(column + offset, format.cols - 1) >> std::bit_width(grid.block_cols - 1);
    if (grid.encoding == Encoding::kF32) return hn::BitCast(kF32, load_scales(4 * cell));
    if (grid.encoding == Encoding::kUe8m0) return ue8m0(load_scales(cell), 0);
    const Words words = load_scales(2 * cell);
    return grid.encoding == Encoding::kBf16 ? low_bf16(words) : low_f16(words);
  }
};

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
