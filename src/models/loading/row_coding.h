#pragma once

#include <cstdint>
#include <span>

#include "formats/matrix.h"

// Rows to their true values and back, at the speed of a disk.
namespace spillway {

// As decode_row(matrix, 0, out), with the same bits.
void decode_first_row(const Matrix& matrix, std::span<float> out);

// `format` is F16, BF16, F32 or a quantized_format().
void encode_row(const MatrixFormat& format, std::span<const float> values, uint8_t* codes,
                uint8_t* scales);

}  // namespace spillway
