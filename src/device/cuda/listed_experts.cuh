#pragma once

#include "device/cuda/cuda_device.cuh"
#include "device/cuda/matmul/task.cuh"

// Runs experts that an earlier kernel has listed, on a grid that does not depend on which they are.
namespace spillway::cuda {

// Both products of an expert, for one input. All zeros stand for one that is not in VRAM.
struct alignas(16) ExpertTasks {
  Task up;
  Task down;

  static ExpertTasks of(const ExpertWeights& weights);
};

// Each row of x has `per_row` of the experts and their weights.
struct ExpertList {
  ExpertTasks* experts;
  float* weights;
  uint32_t per_row;
};

// y = the weighted sum of each row's experts, none of which is wider than `width`. `scratch` has
// room for a row of that width and one of x's for each.
void run_listed_experts(CudaDevice& device, Rows x, const ExpertList& list, size_t width,
                        float* scratch, Rows y);

}  // namespace spillway::cuda
