#include "device/cuda/open.h"

// All that is built of this folder when there is no nvcc.
namespace spillway::cuda {

std::unique_ptr<Accelerator> open(bool /*reference*/) {
  throw Error("this build has no CUDA; build again with an NVIDIA driver or CUDA 13 installed");
}

}  // namespace spillway::cuda
