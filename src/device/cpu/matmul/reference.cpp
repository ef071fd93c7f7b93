#include <algorithm>
#include <array>

#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/reference.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

void multiply_decoded(const MatmulTask& task) {
  constexpr size_t kPiece = 2048;
  const size_t cols = task.weights->format.cols;
  std::array<float, kPiece> weights;
  for (size_t row = task.first_row; row < task.end_row; ++row) {
    for (size_t first = 0; first < cols; first += kPiece) {
      const size_t width = std::min(kPiece, cols - first);
      decode(*task.weights, row, first, {weights.data(), width});
      for (size_t token = 0; token < task.out.count; ++token) {
        const auto* x = reinterpret_cast<const float*>(task.inputs[token]);
        Floats sum = hn::Zero(kF32);
        for_each_vector(width, [&](auto v) HWY_ATTR {
          sum = hn::MulAdd(v.load(weights.data()), v.load(x + first), sum);
        });
        float& out = task.out.row(token)[row];
        out = (first == 0 ? 0 : out) + hn::ReduceSum(kF32, sum);
      }
    }
  }
}

MatmulKernel decoding_kernel() { return {{}, multiply_decoded}; }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(decoding_kernel);

MatmulKernel reference_kernel() { return HWY_DYNAMIC_DISPATCH(decoding_kernel)(); }

}  // namespace spillway::cpu
#endif
