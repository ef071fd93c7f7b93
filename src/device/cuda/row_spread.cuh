#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

namespace spillway::cuda {

// Shares a block's threads out between rows, a power of two to each, so that narrow rows fill a
// block too and no thread needs a division to find its place.
class RowSpread {
 public:
  static constexpr unsigned kThreads = 256;

  explicit RowSpread(size_t wanted_lanes)
      : shift_(std::countr_zero(std::bit_ceil(std::min<size_t>(wanted_lanes, kThreads)))) {}

  constexpr unsigned lanes() const { return 1U << shift_; }
  unsigned blocks(size_t rows) const { return ceil_div(rows, kThreads >> shift_); }

  __device__ unsigned lane() const { return threadIdx.x & (lanes() - 1); }
  __device__ size_t row() const { return (size_t{blockIdx.x} * kThreads + threadIdx.x) >> shift_; }

 private:
  unsigned shift_;
};

}  // namespace spillway::cuda
