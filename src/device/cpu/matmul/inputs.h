#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"

// The forms in which a kernel takes a token's activations.
namespace spillway::cpu {

// Activations are put in the order in which an encoding's codes are cheapest to unpack.
enum class ColumnOrder : uint8_t {
  kPlain,
  kWidened,    // each four as 0 2 1 3, as bytes widen
  kEvenOdd,    // each eight as 0 2 4 6 1 3 5 7, as nibbles unpack
  kQuartered,  // each 16 as 0 4 8 12 1 5 9 13 ..., as 2-bit codes unpack
  kStrided,    // each 32 as 0 8 16 24 1 9 17 25 ..., as codebook entries unpack
};

inline constexpr size_t kInputBlock = 32;
// Rows are padded with zeros to a multiple of the longest step that a kernel takes.
inline constexpr size_t kInputPadding = 256;

struct InputForm {
  enum Type : uint8_t { kFloat32, kBfloat16, kInt16, kInt8 };

  Type type = kFloat32;
  ColumnOrder order = ColumnOrder::kPlain;
  uint16_t scale_width = kInputBlock;  // how many integers share a scale
  // For ByteBlock's sums: how many columns each covers, and the weights' code for zero.
  uint8_t group_width = kInputBlock;
  uint8_t zero = 0;

  bool operator==(const InputForm&) const = default;
};

struct FloatBlock {
  std::array<float, kInputBlock> values;
};

struct Bf16Block {
  std::array<uint16_t, kInputBlock> values;
};

// A kernel counts its sums in units of the present scale, and multiplies them by `rescale` where
// the next one starts. So the weights' scales need no product with the activations'.
struct WordBlock {
  std::array<int16_t, kInputBlock> values;
  float rescale;
};

struct ByteBlock {
  std::array<int8_t, kInputBlock> values;
  float rescale;
  // For each group: the sum of its values, and that times -zero, at which its dot product starts.
  std::array<float, 2> sums;
  std::array<int32_t, 2> starts;
};

constexpr size_t block_bytes(InputForm::Type type) {
  return std::array{sizeof(FloatBlock), sizeof(Bf16Block), sizeof(WordBlock),
                    sizeof(ByteBlock)}[type];
}

// A row's blocks are followed by its last scale, as a float.
constexpr size_t last_scale_at(InputForm::Type type, size_t width) {
  return round_up(width, kInputPadding) / kInputBlock * block_bytes(type);
}

constexpr size_t input_bytes(InputForm::Type type, size_t width) {
  return last_scale_at(type, width) + sizeof(float);
}

// Fills input_bytes(form.type, width) bytes.
void prepare_input(const InputForm& form, const float* x, size_t width, uint8_t* out);

}  // namespace spillway::cpu
