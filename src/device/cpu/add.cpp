#include <algorithm>

#include "base/arithmetic.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/add.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

void add_row(float* x, const float* y, float factor, size_t width) {
  add_scaled(x, y, factor, width);
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(add_row);

void CpuDevice::add(Rows x, Rows y, float factor) {
  for_each_row(
      x, [&](size_t i) { HWY_DYNAMIC_DISPATCH(add_row)(x.row(i), y.row(i), factor, x.width); });
}

void CpuDevice::combine(Rows results, std::span<const Route> routes, Rows sums) {
  // Threads share out the columns, because two routes may name one row.
  constexpr size_t kColumns = 512;
  pool_.run(ceil_div(sums.width, kColumns), [&](size_t piece) {
    const size_t first = piece * kColumns;
    const size_t width = std::min(kColumns, sums.width - first);
    for (size_t i = 0; i < routes.size(); ++i) {
      HWY_DYNAMIC_DISPATCH(add_row)
      (sums.row(routes[i].row) + first, results.row(i) + first, routes[i].weight, width);
    }
  });
}

}  // namespace spillway::cpu
#endif
