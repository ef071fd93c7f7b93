#include <algorithm>

#include "base/error.h"
#include "device/cuda/matmul/matmul.cuh"

namespace spillway::cuda {

void CudaDevice::grouped_linear(Rows x, const Matrix& weights, size_t groups, Rows out) {
  const MatrixFormat& format = weights.format;
  const size_t capacity = kScratchBytes / (groups * scratch_per_input(format.cols));
  require(capacity > 0, "grouped_linear: the input is too wide");
  const Groups parts{static_cast<uint32_t>(groups), static_cast<uint32_t>(x.width / groups),
                     static_cast<uint32_t>(out.width / groups)};
  for (size_t first = 0; first < x.count; first += capacity) {
    const size_t rows = std::min(capacity, x.count - first);
    const Product product{&weights, nullptr, 0,
                          out.slice(first, rows).columns(0, format.rows / groups)};
    multiply(*this, {x.slice(first, rows).columns(0, format.cols), {}, parts}, {&product, 1},
             scratch());
  }
}

}  // namespace spillway::cuda
