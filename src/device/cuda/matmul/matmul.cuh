#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "device/cuda/cuda_device.cuh"

namespace spillway::cuda {

// Repeats a product for each of the equal parts of its matrix's rows. From one part to the next,
// inputs and results start so many columns later.
struct Groups {
  uint32_t count = 1;
  uint32_t input_step = 0;
  uint32_t out_step = 0;
};

// The rows that some products share.
struct Inputs {
  Rows x;
  std::span<const uint32_t> picks;  // rows of x; if empty, all of them
  Groups groups;

  size_t count() const { return picks.empty() ? x.count : picks.size(); }
};

// out = x W^T for out.count inputs from `first_input` on, or swiglu(x G^T, x W^T) with a gate.
struct Product {
  const Matrix* weights;
  const Matrix* gate;  // of the same shape and encoding, or null
  size_t first_input;
  Rows out;
  float limit = kNoLimit;
  bool precise = false;  // the inputs stay F32
};

// The scratch that multiply() needs for each input of each group.
size_t scratch_per_input(size_t width);

// Products with few inputs share a launch, as do others that share an encoding. `scratch` is
// aligned to 16.
void multiply(CudaDevice& device, const Inputs& inputs, std::span<const Product> products,
              uint8_t* scratch);

}  // namespace spillway::cuda
