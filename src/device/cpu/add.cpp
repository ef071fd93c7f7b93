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
  // Two routes may name one row, so a task has some rows of the sums, or some columns of one.
  const size_t tasks =
      std::min(pool_.threads(), ceil_div(routes.size() * sums.width, kFloatsPerTask));
  const size_t row_tasks = std::clamp<size_t>(sums.count, 1, std::max<size_t>(tasks, 1));
  const size_t columns =
      round_up(ceil_div(sums.width, std::max<size_t>(tasks / row_tasks, 1)), kStrip);
  pool_.run(row_tasks * ceil_div(sums.width, columns), [&](size_t task) {
    const size_t first = task / row_tasks * columns;
    const size_t width = std::min(columns, sums.width - first);
    for (size_t i = 0; i < routes.size(); ++i) {
      if (routes[i].row * row_tasks / sums.count != task % row_tasks) continue;
      HWY_DYNAMIC_DISPATCH(add_row)
      (sums.row(routes[i].row) + first, results.row(i) + first, routes[i].weight, width);
    }
  });
}

}  // namespace spillway::cpu
#endif
