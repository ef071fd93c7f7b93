// IQ2_XXS and IQ3_XXS; formats/iq2_xxs.h has the layout. Each byte of a word stands for eight
// columns of a group, so activations come strided, and nothing has to move between bytes.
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
    return look_up(*rows, nibbles(entries, false));
  } else {
    const auto upper =
        hn::BitCast(kI8, hn::ShiftLeft<5 - std::bit_width(unsigned{kRows})>(entries));
    const auto first = hn::BitCast(kI8, look_up<kRows / 2>(rows, entries));
    const auto second = hn::BitCast(kI8, look_up<kRows / 2>(rows + kRows / 2, entries));
    return hn::BitCast(kU32, hn::IfNegativeThenElse(upper, second, first));
  }
}

// What follows once entries have been turned into levels.
template <typename Format>
class SignedLevels {
 public:
  // Raised by this, every value is a whole number from 0 up.
  static constexpr int kZero = Format::kLevels.back();
  using Unpacked = Group<ByteDot<2 * kZero, InputForm::kStridedBytes>, 32>;

  // Takes a group's word of signs and scale.
  HWY_INLINE SignedLevels(Words word, Floats unit) : signs_(sign_bytes(word)) {
    const Words odd = hn::ShiftRight<27>(word) | hn::Set(kU32, 1);
    group_.scale = unit * hn::ConvertTo(kF32, hn::BitCast(kI32, odd));
    group_.offset = group_.scale * splat(-kZero);
  }

  // Of each eight columns, sets `column` from the low nibble of `levels` and the fourth after it
  // from the high one.
  HWY_INLINE void set(int column, Words levels) {
    alignas(16) static constexpr ByteTable kValues = make_table([](int code) {
      const int size = Format::kLevels[code % 8 % Format::kLevels.size()];
      return code < 8 ? kZero + size : kZero - size;
    });
    const Words codes = levels | byte_bits(signs_, column - 3, 0x88);
    group_.codes[column] = look_up(kValues, nibbles(codes, false));
    group_.codes[column + 4] = look_up(kValues, nibbles(codes, true));
  }

  const Unpacked& group() const { return group_; }

 private:
  // Spreads the four runs of seven bits over the bytes, and completes each with its parity.
  static HWY_INLINE Words sign_bytes(Words word) {
    alignas(16) static constexpr ByteTable kParities =
        make_table([](int bits) { return formats::Iq2Xxs::signs(bits) & 0x80; });
    const Words halves =
        (word & hn::Set(kU32, 0x3FFF)) | (hn::ShiftLeft<2>(word) & hn::Set(kU32, 0x3FFF0000));
    const Words bytes = (halves & hn::Set(kU32, 0x007F007F)) |
                        (hn::ShiftLeft<1>(halves) & hn::Set(kU32, 0x7F007F00));
    return bytes | look_up(kParities, nibbles(bytes ^ hn::ShiftRight<4>(bytes), false));
  }

  Words signs_;
  Unpacked group_;
};

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
