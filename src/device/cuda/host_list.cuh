#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "device/cuda/cuda_device.cuh"

namespace spillway::cuda {

// A list from the host, as a kernel's argument. Up to kInline values travel in the argument itself,
// which saves a copy to the device. Declare it __grid_constant__, or each thread makes its own.
template <typename T, size_t kInline>
class HostList {
 public:
  HostList(CudaDevice& device, std::span<const T> values) {
    if (values.size() <= kInline) {
      std::ranges::copy(values, inline_.begin());
    } else {
      staged_ = device.stage(values);
    }
  }

  __device__ T operator[](unsigned index) const {
    return staged_ != nullptr ? staged_[index] : inline_[index];
  }
  // For a value that is too large for registers.
  __device__ const T& at(unsigned index) const {
    return staged_ != nullptr ? staged_[index] : inline_[index];
  }

 private:
  const T* staged_ = nullptr;
  std::array<T, kInline> inline_{};
};

}  // namespace spillway::cuda
