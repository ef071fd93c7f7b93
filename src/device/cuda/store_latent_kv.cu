#include <algorithm>

#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/latent_kv_pages.cuh"
#include "device/cuda/row_spread.cuh"

namespace spillway::cuda {
namespace {

template <typename Value>
__global__ void __launch_bounds__(RowSpread::kThreads)
    store_rows(Rows entries, const __grid_constant__ LatentKvPages table, unsigned first,
               RowSpread spread) {
  follow_earlier_kernels();
  if (spread.row() >= entries.count) return;
  const float* from = entries.row(spread.row());
  auto* to = table.at<Value>(first + spread.row());
  for (unsigned i = spread.lane(); i < table.width(); i += spread.lanes())
    store_value(from[i], to + i);
}

}  // namespace

void CudaDevice::store_latent_kv(Rows entries, const LatentKvTable& table, size_t first) {
  // Rows that later ones replace would race with them.
  const size_t kept = std::min(entries.count, table.state.pages.size() * table.per_page);
  const size_t end = first + entries.count;
  const RowSpread spread(table.width);
  launch(reference() ? store_rows<float> : store_rows<uint16_t>,
         {spread.blocks(kept), RowSpread::kThreads}, entries.slice(entries.count - kept, kept),
         {*this, table, first, end}, end - kept, spread);
}

}  // namespace spillway::cuda
