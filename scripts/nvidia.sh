# shellcheck shell=bash
# What the machine has of NVIDIA's. Sourced by the wrapper and scripts/build.

# On Linux, on WSL2, or in a container.
has_nvidia_driver() {
  [[ -e /proc/driver/nvidia/version || -e /usr/lib/wsl/lib/libcuda.so.1 ]] ||
    type -P nvidia-smi >/dev/null
}

has_nvcc_13() {
  [[ $(nvcc --version 2>/dev/null) == *'release 13.'* ]]
}
