#pragma once

#include "device/cuda/cuda_device.cuh"

namespace spillway::cuda {

// Writes each row's scores, as index_top_k defines them, of the first scores.width keys.
void index_scores(CudaDevice& device, Rows queries, Rows head_weights, const LatentKvTable& keys,
                  Rows scores);

}  // namespace spillway::cuda
