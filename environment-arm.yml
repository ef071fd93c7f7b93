# A compiler and an emulator for 64-bit Arm, for scripts/arm-check: .toolchain/arm.
channels: [conda-forge]
dependencies:
  - gxx_impl_linux-aarch64=14
  - sysroot_linux-aarch64=2.28
  - qemu-execve-aarch64
