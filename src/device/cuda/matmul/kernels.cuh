#pragma once

#include <span>

#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/matmul.cuh"

// The ways to run tasks.
namespace spillway::cuda {

Task make_task(const Product& product, const Inputs& inputs);

// In F32, at the speed of memory for a few inputs.
void multiply_floats(CudaDevice& device, const Inputs& inputs, std::span<const Task> tasks);

// In F32, for many inputs that are neither picked nor grouped, and floats of one encoding.
void multiply_float_tiles(CudaDevice& device, Encoding encoding, Rows x,
                          std::span<const Task> tasks);

// On tensor cores, for tasks of one encoding whose operand is kInt8.
void multiply_int8_tiles(CudaDevice& device, Encoding encoding, const Inputs& inputs,
                         std::span<const Task> tasks, uint8_t* scratch);

// On tensor cores, for tasks of one encoding whose operand has 16 bits.
void multiply_tiles(CudaDevice& device, Encoding encoding, const Inputs& inputs,
                    std::span<const Task> tasks, uint8_t* scratch);

}  // namespace spillway::cuda
