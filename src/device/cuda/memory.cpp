#include "device/cuda/memory.h"

#include "base/byte_size.h"
#include "device/cuda/check.h"

namespace spillway::cuda {

void finish_work(int card) noexcept {
  cudaSetDevice(card);
  cudaDeviceSynchronize();
}

namespace {

class CardBuffer final : public Buffer {
 public:
  CardBuffer(int card, size_t bytes) : card_(card) {
    use_card(card);
    const cudaError_t status = cudaMalloc(&data_, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      throw OutOfMemory("the GPU has no room for {} more; close what else uses it, or lower --vram",
                        format_bytes(bytes));
    }
    check(status, "cudaMalloc");
  }
  CardBuffer(const CardBuffer&) = delete;
  CardBuffer& operator=(const CardBuffer&) = delete;
  ~CardBuffer() override {
    finish_work(card_);
    cudaFree(data_);
  }

  uint8_t* data() const override { return static_cast<uint8_t*>(data_); }

 private:
  int card_;
  void* data_ = nullptr;
};

class Registration final : public Pin {
 public:
  Registration(int card, void* start) : card_(card), start_(start) {}
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() override {
    finish_work(card_);
    cudaHostUnregister(start_);
  }

 private:
  int card_;
  void* start_;
};

cudaPointerAttributes attributes_of(int card, const void* address) {
  use_card(card);
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "cudaPointerGetAttributes");
  return attributes;
}

}  // namespace

std::unique_ptr<Buffer> allocate_on(int card, size_t bytes) {
  return std::make_unique<CardBuffer>(card, bytes);
}

std::unique_ptr<Pin> pin_for(int card, std::span<std::byte> memory) {
  use_card(card);
  const cudaError_t status =
      cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterDefault);
  if (status == cudaSuccess) return std::make_unique<Registration>(card, memory.data());
  cudaGetLastError();
  require(status != cudaErrorHostMemoryAlreadyRegistered, "pins do not overlap");
  return nullptr;
}

bool is_pinned(int card, const void* address) {
  return attributes_of(card, address).type == cudaMemoryTypeHost;
}

const uint8_t* mapped_address(int card, const void* address) {
  return static_cast<const uint8_t*>(attributes_of(card, address).devicePointer);
}

}  // namespace spillway::cuda
