#include "device/cuda/open.h"

#include <algorithm>
#include <vector>

#include "device/cuda/cuda_device.cuh"

namespace spillway::cuda {
namespace {

constexpr int kOldestMajor = 8;

// A driver serves every runtime of its major version.
void check_driver() {
  int version = 0;
  check(cudaDriverGetVersion(&version), "cudaDriverGetVersion");
  if (version == 0) throw Error("no NVIDIA driver is installed");
  if (version / 1000 < CUDART_VERSION / 1000) {
    throw Error("the NVIDIA driver is for CUDA {}.{}, and this build needs {}.0; update the driver",
                version / 1000, version % 1000 / 10, CUDART_VERSION / 1000);
  }
}

std::vector<cudaDeviceProp> list_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess && status != cudaErrorNoDevice) {
    throw Error("the NVIDIA driver does not start ({}); see whether nvidia-smi works",
                cudaGetErrorString(status));
  }
  if (count == 0) throw Error("the NVIDIA driver finds no GPU");
  std::vector<cudaDeviceProp> gpus(count);
  for (int i = 0; i < count; ++i) {
    check(cudaGetDeviceProperties(&gpus[i], i), "cudaGetDeviceProperties");
  }
  return gpus;
}

}  // namespace

std::unique_ptr<Accelerator> open(bool reference) {
  check_driver();
  const std::vector<cudaDeviceProp> gpus = list_gpus();
  const auto best = std::ranges::max_element(gpus, {}, [](const cudaDeviceProp& gpu) {
    return std::pair(gpu.major >= kOldestMajor, gpu.totalGlobalMem);
  });
  if (best->major < kOldestMajor) {
    throw Error("{} has compute capability {}.{}, and the kernels need {}.0 (RTX 30 or later)",
                best->name, best->major, best->minor, kOldestMajor);
  }
  try {
    return std::make_unique<CudaDevice>(static_cast<int>(best - gpus.begin()), reference);
  } catch (const OutOfMemory&) {
    throw OutOfMemory("{} has too little free memory; close what else uses it", best->name);
  }
}

}  // namespace spillway::cuda
