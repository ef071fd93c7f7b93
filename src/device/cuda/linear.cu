#include <algorithm>
#include <array>

#include "base/error.h"
#include "device/cuda/matmul/matmul.cuh"

namespace spillway::cuda {

void CudaDevice::linear(Rows x, std::span<const Projection> projections) {
  const size_t capacity = scratch_bytes() / scratch_per_input(x.width);
  require(capacity > 0, "linear: the input is too wide");
  std::array<Product, 16> products;
  for (size_t first = 0; first < x.count; first += capacity) {
    const size_t rows = std::min(capacity, x.count - first);
    size_t count = 0;
    for (const Projection& projection : projections) {
      products[count++] = {
          projection.weights, nullptr,           0, projection.out.slice(first, rows),
          kNoLimit,           projection.precise};
      if (count < products.size() && &projection != &projections.back()) continue;
      multiply(*this, {x.slice(first, rows)}, {products.data(), count}, scratch());
      count = 0;
    }
  }
}

}  // namespace spillway::cuda
