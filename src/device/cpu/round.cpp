#include <algorithm>
#include <cmath>

#include "device/cpu/cpu_device.h"

namespace spillway::cpu {

void CpuDevice::hadamard(Rows x) {
  const float factor = 1 / std::sqrt(static_cast<float>(x.width));
  for_each_row(x, [&](size_t row) {
    const std::span values(x.row(row), x.width);
    for (size_t apart = 1; apart < x.width; apart *= 2) {
      for (size_t first = 0; first < x.width; first += 2 * apart) {
        for (size_t i = first; i < first + apart; ++i) {
          const float sum = values[i] + values[i + apart];
          values[i + apart] = values[i] - values[i + apart];
          values[i] = sum;
        }
      }
    }
    for (float& value : values) value *= factor;
  });
}

void CpuDevice::round(Rows x, const Rounding& rounding) {
  if (reference_) return;
  for_each_row(x, [&](size_t row) {
    for (size_t first = 0; first < x.width; first += rounding.group) {
      const std::span group(x.row(row) + first, rounding.group);
      float peak = 0;
      for (const float value : group) peak = std::max(peak, std::abs(value));
      const float scale = rounding.scale(peak);
      for (float& value : group) value = rounding.apply(value, scale);
    }
  });
}

}  // namespace spillway::cpu
