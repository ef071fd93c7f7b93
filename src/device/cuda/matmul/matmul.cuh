#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "device/cuda/cuda_device.cuh"

namespace spillway::cuda {

// The rows that some products share.
struct Inputs {
  Rows x;
  std::span<const uint32_t> picks;  // rows of x; if empty, all of them

  size_t count() const { return picks.empty() ? x.count : picks.size(); }
};

// out = x W^T for out.count inputs from `first_input` on, times silu(x G^T) if there is a gate.
struct Product {
  const Matrix* weights;
  const Matrix* gate;  // of the same shape and encoding, or null
  size_t first_input;
  Rows out;
};

// The scratch that multiply() needs for each input.
size_t scratch_per_input(size_t width);

// Products that share an encoding share a launch. `scratch` is aligned to 16.
void multiply(CudaDevice& device, const Inputs& inputs, std::span<const Product> products,
              uint8_t* scratch);

}  // namespace spillway::cuda
