#include "device/cuda/cuda_device.cuh"
#include "device/cuda/elementwise.cuh"

namespace spillway::cuda {
namespace {

struct AddScaled {
  float factor;

  __device__ float operator()(float x, float y) const { return fmaf(y, factor, x); }
};

}  // namespace

void CudaDevice::add(Rows x, Rows y, float factor) {
  update_elements(*this, x, y, AddScaled{factor});
}

}  // namespace spillway::cuda
