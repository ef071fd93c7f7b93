#include <cmath>
#include <numeric>

#include "device/cpu/cpu_device.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/rms_norm.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

void normalize(const float* x, const float* weight, float epsilon, size_t width, float* out) {
  const float mean_square = sum_of_squares(x, width) / static_cast<float>(width);
  const Floats factor = splat(1 / std::sqrt(mean_square + epsilon));
  for_each_vector(width, [&](auto v) HWY_ATTR {
    v.store(v.load(x) * factor * (weight ? v.load(weight) : splat(1)), out);
  });
}

void add_and_normalize(float* x, const float* y, float factor, const Norm& norm, size_t width,
                       float* out) {
  add_scaled(x, y, factor, width);
  normalize(x, norm.weight, norm.epsilon, width, out);
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(normalize);
HWY_EXPORT(add_and_normalize);

void CpuDevice::add_and_norm(Rows x, Rows y, float factor, const Norm& norm, Rows out) {
  for_each_row(x, [&](size_t i) {
    HWY_DYNAMIC_DISPATCH(add_and_normalize)(x.row(i), y.row(i), factor, norm, x.width, out.row(i));
  });
}

void CpuDevice::rms_norm(Rows x, const float* weight, float epsilon, Rows out) {
  for_each_row(x, [&](size_t i) {
    HWY_DYNAMIC_DISPATCH(normalize)(x.row(i), weight, epsilon, x.width, out.row(i));
  });
}

void CpuDevice::layer_norm(Rows x, const float* weight, const float* bias, float epsilon) {
  for_each_row(x, [&](size_t i) {
    const std::span row(x.row(i), x.width);
    const float mean = std::accumulate(row.begin(), row.end(), 0.0F) / static_cast<float>(x.width);
    for (float& value : row) value -= mean;
    HWY_DYNAMIC_DISPATCH(normalize)(row.data(), weight, epsilon, x.width, row.data());
    for (size_t j = 0; j < x.width; ++j) row[j] += bias[j];
  });
}

}  // namespace spillway::cpu
#endif
