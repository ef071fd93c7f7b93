# nvcc and CUDA's static runtime, for a machine that has an NVIDIA driver only: .toolchain/cuda.
channels: [conda-forge]
dependencies:
  - cuda-version=13.0  # the oldest, so that every CUDA 13 driver can compile its PTX
  - cuda-nvcc-impl
  - cuda-cudart-static
