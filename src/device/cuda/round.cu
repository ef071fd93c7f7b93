#include "device/cuda/cuda_device.cuh"
#include "device/cuda/elementwise.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kGroupLanes = 8;

struct RoundUnscaled {
  Rounding rounding;

  __device__ float operator()(float x, float /*same*/) const { return rounding.apply(x, 1); }
};

// The spread's rows are groups.
__global__ void __launch_bounds__(RowSpread::kThreads)
    round_groups(Rows x, Rounding rounding, unsigned row_groups, RowSpread spread) {
  follow_earlier_kernels();
  const auto group = static_cast<unsigned>(spread.row());
  // Threads past the last row stay, for the warp's exchange.
  const unsigned size = group / row_groups < x.count ? rounding.group : 0;
  float* values = x.row(size > 0 ? group / row_groups : 0) + group % row_groups * rounding.group;
  float peak = 0;
  for (unsigned i = spread.lane(); i < size; i += kGroupLanes) peak = fmaxf(peak, fabsf(values[i]));
  const float scale = rounding.scale(warp_max<kGroupLanes>(peak));
  for (unsigned i = spread.lane(); i < size; i += kGroupLanes) {
    values[i] = rounding.apply(values[i], scale);
  }
}

}  // namespace

void CudaDevice::round(Rows x, const Rounding& rounding) {
  if (reference()) return;
  if (rounding.largest == 0) {
    update_elements(*this, x, x, RoundUnscaled{rounding});
    return;
  }
  const size_t row_groups = x.width / rounding.group;
  const RowSpread spread(kGroupLanes);
  launch(round_groups, {spread.blocks(x.count * row_groups), RowSpread::kThreads}, x, rounding,
         row_groups, spread);
}

}  // namespace spillway::cuda
