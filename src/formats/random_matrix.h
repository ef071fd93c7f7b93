#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "formats/matrix.h"

// Synthetic weights, for checking kernels.
namespace spillway {

// Every encoding, with each kind of scales that checkpoints give it. The columns are rounded up to
// whole blocks.
std::vector<MatrixFormat> every_format(size_t rows, size_t about_cols);

// The parts of a Matrix, without their slack.
struct RandomMatrix {
  std::vector<uint8_t> codes;
  std::vector<uint8_t> scales;
  std::vector<uint8_t> global_scale;
};

// Random bytes, such that each block's largest value, and each scale, has a size from 1 to 8.
RandomMatrix random_matrix(const MatrixFormat& format, std::mt19937& random);

}  // namespace spillway
