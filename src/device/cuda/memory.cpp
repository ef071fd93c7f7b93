#include "device/cuda/memory.h"

#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "device/cuda/check.h"

namespace spillway::cuda {

void finish_work(int gpu) noexcept {
  cudaSetDevice(gpu);
  cudaDeviceSynchronize();
}

namespace {

class GpuBuffer final : public Buffer {
 public:
  GpuBuffer(int gpu, size_t bytes, uint64_t free, std::weak_ptr<Launcher> user)
      : gpu_(gpu), user_(std::move(user)) {
    use_gpu(gpu);
    // Under Windows' driver model cudaMalloc would not fail, but spill to RAM and slow everything.
    if (bytes > round_down(free, kAllocationUnit) ||
        !has_room(cudaMalloc(&data_, bytes), "cudaMalloc")) {
      throw OutOfMemory("the GPU has no room for {} more; close what else uses it, or lower --vram",
                        format_bytes(bytes));
    }
  }
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;
  ~GpuBuffer() override {
    if (const auto user = user_.lock()) user->flush_quietly();
    finish_work(gpu_);
    cudaFree(data_);
  }

  uint8_t* data() const override { return static_cast<uint8_t*>(data_); }

 private:
  int gpu_;
  std::weak_ptr<Launcher> user_;
  void* data_ = nullptr;
};

class Registration final : public Pin {
 public:
  Registration(int gpu, void* start) : gpu_(gpu), start_(start) {}
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() override {
    finish_work(gpu_);
    cudaHostUnregister(start_);
  }

 private:
  int gpu_;
  void* start_;
};

cudaPointerAttributes attributes_of(int gpu, const void* address) {
  use_gpu(gpu);
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "cudaPointerGetAttributes");
  return attributes;
}

}  // namespace

std::unique_ptr<Buffer> allocate_on(int gpu, size_t bytes, uint64_t free,
                                    std::weak_ptr<Launcher> user) {
  return std::make_unique<GpuBuffer>(gpu, bytes, free, std::move(user));
}

std::unique_ptr<Pin> pin_for(int gpu, std::span<std::byte> memory) {
  use_gpu(gpu);
  const cudaError_t status =
      cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterDefault);
  if (status == cudaSuccess) return std::make_unique<Registration>(gpu, memory.data());
  cudaGetLastError();
  require(status != cudaErrorHostMemoryAlreadyRegistered, "pins do not overlap");
  return nullptr;
}

bool is_pinned(int gpu, const void* address) {
  return attributes_of(gpu, address).type == cudaMemoryTypeHost;
}

HostMemory::HostMemory(int gpu, size_t bytes) : gpu_(gpu), memory_(bytes) {
  // Touched now, so that a memory plan finds it in the size of the process.
  std::memset(memory_.data(), 0, memory_.size());
  pin_ = pin_for(gpu, std::as_writable_bytes(std::span(memory_.data(), memory_.size())));
  if (pin_) mapped_ = static_cast<uint8_t*>(attributes_of(gpu, memory_.data()).devicePointer);
}

}  // namespace spillway::cuda
