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

std::vector<cudaDeviceProp> list_cards() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess && status != cudaErrorNoDevice) {
    throw Error("the NVIDIA driver does not start ({}); see whether nvidia-smi works",
                cudaGetErrorString(status));
  }
  if (count == 0) throw Error("the NVIDIA driver finds no card");
  std::vector<cudaDeviceProp> cards(count);
  for (int i = 0; i < count; ++i) {
    check(cudaGetDeviceProperties(&cards[i], i), "cudaGetDeviceProperties");
  }
  return cards;
}

}  // namespace

std::unique_ptr<Accelerator> open(bool reference) {
  check_driver();
  const std::vector<cudaDeviceProp> cards = list_cards();
  const auto best = std::ranges::max_element(cards, {}, [](const cudaDeviceProp& card) {
    return std::pair(card.major >= kOldestMajor, card.totalGlobalMem);
  });
  if (best->major < kOldestMajor) {
    throw Error("{} has compute capability {}.{}, and the kernels need {}.0 (RTX 30 or later)",
                best->name, best->major, best->minor, kOldestMajor);
  }
  try {
    return std::make_unique<CudaDevice>(static_cast<int>(best - cards.begin()), reference);
  } catch (const OutOfMemory&) {
    throw OutOfMemory("{} has too little free memory; close what else uses it", best->name);
  }
}

}  // namespace spillway::cuda
