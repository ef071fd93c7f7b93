#pragma once

#include "device/cuda/cuda_device.cuh"

namespace spillway::cuda {

// Writes each row's scores, as select_entries defines them, of the first scores.width keys.
void score_entries(CudaDevice& device, Rows queries, Rows head_weights, const EntryTable& keys,
                   Rows scores);

}  // namespace spillway::cuda
