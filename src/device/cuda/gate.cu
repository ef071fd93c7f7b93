#include "device/cuda/activations.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/elementwise.cuh"

namespace spillway::cuda {
namespace {

struct Gate {
  Activation activation;

  __device__ float operator()(float x, float gate) const {
    return x * (activation == Activation::kSilu ? silu(gate) : sigmoid(gate));
  }
};

}  // namespace

void CudaDevice::gate(Rows x, Rows gates, Activation activation) {
  update_elements(*this, x, gates, Gate{activation});
}

}  // namespace spillway::cuda
