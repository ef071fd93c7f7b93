#include "device/cuda/activations.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/elementwise.cuh"

namespace spillway::cuda {
namespace {

struct Clamp {
  float low;
  float high;

  __device__ float operator()(float x, float /*same*/) const { return clamped(x, low, high); }
};

}  // namespace

void CudaDevice::clamp(Rows x, float low, float high) {
  update_elements(*this, x, x, Clamp{low, high});
}

}  // namespace spillway::cuda
