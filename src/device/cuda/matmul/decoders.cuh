#pragma once

#include "device/cuda/matmul/decoders/fp8.cuh"
#include "device/cuda/matmul/decoders/nvfp4.cuh"
#include "device/cuda/matmul/decoders/plain.cuh"
#include "device/cuda/matmul/decoders/q4_0.cuh"
#include "device/cuda/matmul/decoders/q4_k.cuh"
#include "device/cuda/matmul/decoders/q5_k.cuh"
#include "device/cuda/matmul/decoders/q6_k.cuh"
#include "device/cuda/matmul/decoders/q8_0.cuh"
