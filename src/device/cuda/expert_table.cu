#include "device/cuda/cuda_device.cuh"
#include "device/expert_table.h"

namespace spillway::cuda {

std::unique_ptr<ExpertTable> CudaDevice::make_expert_table(size_t, size_t, size_t) {
  return nullptr;
}
void CudaDevice::add_and_norm(Rows x, Rows y, float factor, const Norm& norm, Rows out) {
  Device::add_and_norm(x, y, factor, norm, out);
}
void CudaDevice::gated_delta(const GatedDelta& layer, SequenceBatch sequences, Rows out) {
  Device::gated_delta(layer, sequences, out);
}

}  // namespace spillway::cuda
