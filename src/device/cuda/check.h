#pragma once

#include <cuda_runtime.h>

namespace spillway::cuda {

// Throws an Error that names the call, unless it succeeded: OutOfMemory if that is the cause.
void check(cudaError_t status, const char* call);
// The same, but returns false for a lack of memory, which leaves the GPU sound.
bool has_room(cudaError_t status, const char* call);

// CUDA keeps a current GPU for each thread, and any thread may come to use ours.
inline void use_gpu(int gpu) { check(cudaSetDevice(gpu), "cudaSetDevice"); }

}  // namespace spillway::cuda
