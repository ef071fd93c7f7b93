// Looks up ggml's codebooks, for the four bytes of each lane at once.
#if defined(SPILLWAY_CODEBOOK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_CODEBOOK_INL_H
#undef SPILLWAY_CODEBOOK_INL_H
#else
#define SPILLWAY_CODEBOOK_INL_H
#endif

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

// One byte of each of 256 entries.
using Codebook = std::array<ByteTable, 16>;

constexpr Codebook make_codebook(const auto& entry) {
  Codebook codebook{};
  for (int row = 0; row < 16; ++row)
    codebook[row] = make_table([&](int i) { return entry(16 * row + i); });
  return codebook;
}

// Replaces each byte by its entry in kRows rows of a codebook. Shuffling each row and choosing
// among the results takes less time than a gather.
template <int kRows = 16>
HWY_INLINE Words look_up(const ByteTable* rows, Words entries) {
  if constexpr (kRows == 1) {
    return look_up_nibbles(*rows, entries, false);
#if HWY_TARGET <= HWY_AVX3_DL
  } else if constexpr (kRows == 8) {
    return {_mm512_permutex2var_epi8(_mm512_loadu_si512(rows), entries.raw,
                                     _mm512_loadu_si512(rows + 4))};
#endif
  } else {
    const auto upper =
        hn::BitCast(kI8, hn::ShiftLeft<5 - std::bit_width(unsigned{kRows})>(entries));
    const auto first = hn::BitCast(kI8, look_up<kRows / 2>(rows, entries));
    const auto second = hn::BitCast(kI8, look_up<kRows / 2>(rows + kRows / 2, entries));
    return hn::BitCast(kU32, hn::IfNegativeThenElse(upper, second, first));
  }
}

// Bytes 0 and 1 of a and b in turns, and then their bytes 2 and 3.
HWY_INLINE std::array<Words, 2> interleave_bytes(Words a, Words b) {
  return exchange<8>(shuffle_bytes(a, 0x03010200), shuffle_bytes(b, 0x03010200), 0x00FF00FF);
}

#if HWY_TARGET <= HWY_AVX3_DL

// As look_up, where each byte of `high` chooses one of kPages codebooks.
template <size_t kPages>
HWY_INLINE Words look_up_paged(const Codebook* pages, Words low, Words high) {
  if constexpr (kPages == 1) {
    return look_up(pages->data(), low);
  } else {
    const auto upper = hn::TestBit(hn::BitCast(kU8, high), hn::Set(kU8, kPages / 2));
    const auto first = hn::BitCast(kU8, look_up_paged<kPages / 2>(pages, low, high));
    const auto second = hn::BitCast(kU8, look_up_paged<kPages / 2>(pages + kPages / 2, low, high));
    return hn::BitCast(kU32, hn::IfThenElse(upper, second, first));
  }
}

#endif

// Four 16-bit entries of a codebook of over 256, two to a word. Each byte of `low` has the lowest
// bits of an entry's number, and the bottom of the same byte of `high` has the rest.
template <typename Format>
HWY_INLINE std::array<Words, 2> look_up_entries(Words low, Words high) {
#if HWY_TARGET <= HWY_AVX3_DL
  constexpr size_t kPages = Format::kCodebook.size() / 256;
  alignas(64) static constexpr auto kBytes = [] {
    std::array<Codebook, 2 * kPages> pages{};
    for (size_t i = 0; i < pages.size(); ++i) {
      pages[i] = make_codebook(
          [&](int entry) { return Format::kCodebook[i % kPages * 256 + entry] >> i / kPages * 8; });
    }
    return pages;
  }();
  return interleave_bytes(look_up_paged<kPages>(kBytes.data(), low, high),
                          look_up_paged<kPages>(&kBytes[kPages], low, high));
#else
  // Shuffles of 16 bytes would take longer than a gather.
  static constexpr auto kWords = [] {
    std::array<uint32_t, Format::kCodebook.size()> words{};
    std::ranges::copy(Format::kCodebook, words.begin());
    return words;
  }();
  const auto gather = [](Words numbers, size_t first) HWY_ATTR {
    const Words entries = word_bits(numbers, first, kWords.size() - 1);
    return hn::GatherIndex(kU32, kWords.data(), hn::BitCast(kI32, entries));
  };
  const auto [first, second] = interleave_bytes(low, high);
  return {gather(first, 0) | hn::ShiftLeft<16>(gather(first, 16)),
          gather(second, 0) | hn::ShiftLeft<16>(gather(second, 16))};
#endif
}

// Raised by this, every value of a codebook with signs is a whole number from 0 up.
template <typename Format>
inline constexpr int kCodebookZero = Format::kLevels.back();

template <typename Format, ColumnOrder kOrder, size_t kWidth>
using CodebookGroup = ByteGroup<kWidth, ByteCodes{.most = 2 * kCodebookZero<Format>,
                                                  .zero = kCodebookZero<Format>,
                                                  .order = kOrder,
                                                  .scale_width = kWideScale}>;

// The raised values of nibbles that have a level's number at the bottom and a sign at the top.
template <typename Format>
HWY_INLINE Words raised_levels(Words codes, bool high = false) {
  alignas(16) static constexpr ByteTable kValues = make_table([](int code) {
    const int size =
        Format::kLevels[code % std::bit_ceil(Format::kLevels.size()) % Format::kLevels.size()];
    return kCodebookZero<Format> + (code < 8 ? size : -size);
  });
  return look_up_nibbles(kValues, codes, high);
}

// Puts a bit of each nibble of `signs` at the top of the same nibble of `levels`.
HWY_INLINE Words with_signs(Words levels, Words signs, int bit) {
  return hn::BitwiseIfThenElse(hn::Set(kU32, 0x88888888U), hn::ShiftLeftSame(signs, 3 - bit),
                               levels);
}

// Completes the seven signs at the bottom of each byte with their parity.
HWY_INLINE Words with_parity(Words signs) {
  alignas(16) static constexpr ByteTable kParities =
      make_table([](int bits) { return formats::Iq2Xxs::signs(bits) & 0x80; });
  const Words bytes = byte_bits(signs, 0, 0x7F);
  return bytes | look_up_nibbles(kParities, bytes ^ hn::ShiftRight<4>(bytes), false);
}

// 32 columns of IQ2_XS or IQ2_S, given four entries, a byte of signs for each, and the two scales.
template <typename Format>
HWY_INLINE void unpack_iq2(const std::array<Words, 2>& entries, Words signs,
                           const std::array<Floats, 2>& scales, const auto& sink) {
  HWY_UNROLL(2)
  for (size_t half = 0; half < 2; ++half) {
    const Words negative = spread_fields<4>(signs, 16 * half);
    CodebookGroup<Format, ColumnOrder::kQuartered, 16> group;
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) {
      group.codes[i] =
          raised_levels<Format>(with_signs(hn::ShiftRightSame(entries[half], 2 * i), negative, i));
    }
    group.scale = scales[half];
    sink(group);
  }
}

// A group of IQ2_XXS or IQ3_XXS, once its entries have been turned into levels. Each byte of a word
// stands for eight columns, so activations come strided, and nothing has to move between bytes.
template <typename Format>
class SignedLevels {
 public:
  using Unpacked = CodebookGroup<Format, ColumnOrder::kStrided, 32>;

  // Takes a group's word of signs and scale.
  HWY_INLINE SignedLevels(Words word, Floats unit)
      : signs_(with_parity(spread_fields<7>(word, 0))) {
    group_.scale = unit * odd_multiple(word, 28, 15);
  }

  // Of each eight columns, sets `column` from the low nibble of `levels` and the fourth after it
  // from the high one.
  HWY_INLINE void set(int column, Words levels) {
    const Words codes = with_signs(levels, signs_, column);
    group_.codes[column] = raised_levels<Format>(codes, false);
    group_.codes[column + 4] = raised_levels<Format>(codes, true);
  }

  const Unpacked& group() const { return group_; }

 private:
  Words signs_;
  Unpacked group_;
};

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
