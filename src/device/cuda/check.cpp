#include "device/cuda/check.h"

#include "device/device.h"

namespace spillway::cuda {

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // which forgets it
  if (status == cudaErrorMemoryAllocation) {
    throw OutOfMemory("the GPU is out of memory ({}); close what else uses it, or lower --vram",
                      call);
  }
  throw Error("the GPU failed ({}: {}); --device cpu runs without it", call,
              cudaGetErrorString(status));
}

bool has_room(cudaError_t status, const char* call) {
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return false;
  }
  check(status, call);
  return true;
}

}  // namespace spillway::cuda
