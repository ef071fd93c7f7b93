#include "device/cuda/memory.h"

#include <cstring>
#include <utility>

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
  CardBuffer(int card, size_t bytes, std::weak_ptr<Launcher> user)
      : card_(card), user_(std::move(user)) {
    use_card(card);
    if (!has_room(cudaMalloc(&data_, bytes), "cudaMalloc")) {
      throw OutOfMemory("the GPU has no room for {} more; close what else uses it, or lower --vram",
                        format_bytes(bytes));
    }
  }
  CardBuffer(const CardBuffer&) = delete;
  CardBuffer& operator=(const CardBuffer&) = delete;
  ~CardBuffer() override {
    if (const auto user = user_.lock()) user->flush_quietly();
    finish_work(card_);
    cudaFree(data_);
  }

  uint8_t* data() const override { return static_cast<uint8_t*>(data_); }

 private:
  int card_;
  std::weak_ptr<Launcher> user_;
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

std::unique_ptr<Buffer> allocate_on(int card, size_t bytes, std::weak_ptr<Launcher> user) {
  return std::make_unique<CardBuffer>(card, bytes, std::move(user));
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

HostMemory::HostMemory(int card, size_t bytes) : card_(card), memory_(bytes) {
  // Touched now, so that a memory plan finds it in the size of the process.
  std::memset(memory_.data(), 0, memory_.size());
  pin_ = pin_for(card, std::as_writable_bytes(std::span(memory_.data(), memory_.size())));
  if (pin_) mapped_ = static_cast<uint8_t*>(attributes_of(card, memory_.data()).devicePointer);
}

}  // namespace spillway::cuda
