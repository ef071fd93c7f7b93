#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"

// The forms in which a kernel takes a token's activations.
namespace spillway::cpu {

enum class InputForm : uint8_t {
  kFloats,
  kBytes,           // ByteBlocks
  kEvenOddBytes,    // the same, each eight in the order 0 2 4 6 1 3 5 7, as nibbles unpack
  kStridedBytes,    // the same, in the order 0 8 16 24 1 9 17 25 ..., as codebook entries unpack
  kQuarteredBytes,  // the same, each 16 in the order 0 4 8 12 1 5 9 13 ..., as 2-bit codes unpack
  kWords,           // WordBlocks, each four in the order 0 2 1 3, as bytes widen
};

inline constexpr size_t kInputBlock = 32;
// Rows are padded with zeros to a multiple of the longest step that a kernel takes.
inline constexpr size_t kInputPadding = 256;

struct FloatBlock {
  std::array<float, kInputBlock> values;
};

struct ByteBlock {
  std::array<int8_t, kInputBlock> values;
  float scale;
  // Of the scaled values, for weights whose codes have an offset.
  float sum;
  std::array<float, 2> half_sums;
};

struct WordBlock {
  std::array<int16_t, kInputBlock> values;
  float scale;
};

constexpr size_t input_bytes(InputForm form, size_t width) {
  const size_t blocks = round_up(width, kInputPadding) / kInputBlock;
  if (form == InputForm::kFloats) return blocks * sizeof(FloatBlock);
  return blocks * (form == InputForm::kWords ? sizeof(WordBlock) : sizeof(ByteBlock));
}

// Fills input_bytes(form, width) bytes.
void prepare_input(InputForm form, const float* x, size_t width, uint8_t* out);

}  // namespace spillway::cpu
