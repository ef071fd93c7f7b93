#include "device/cuda/cuda_device.cuh"
#include "device/cuda/elementwise.cuh"

namespace spillway::cuda {
namespace {

struct Replace {
  __device__ float operator()(float /*old*/, float value) const { return value; }
};

}  // namespace

void CudaDevice::copy_rows(Rows from, Rows to) { update_elements(*this, to, from, Replace{}); }

}  // namespace spillway::cuda
