#include "device/cuda/cuda_device.cuh"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "base/arithmetic.h"
#include "device/cuda/memory.h"

namespace spillway::cuda {
namespace {

// CUDA tells only which of its versions a driver serves. WSL has no such file.
std::string driver_release() {
  std::string release;
  std::ifstream("/sys/module/nvidia/version") >> release;
  return release;
}

cudaDeviceProp properties_of(int gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "cudaGetDeviceProperties");
  return properties;
}

}  // namespace

CudaDevice::CudaDevice(int gpu, bool reference) : CudaDevice(gpu, reference, properties_of(gpu)) {}

CudaDevice::CudaDevice(int gpu, bool reference, const cudaDeviceProp& properties)
    : gpu_(gpu),
      reference_(reference),
      multiprocessors_(properties.multiProcessorCount),
      cache_bytes_(properties.l2CacheSize),
      nvml_(std::as_bytes(std::span(properties.uuid.bytes))),
      compute_(gpu, Stream::Use::kKernels),
      transfers_(gpu, Stream::Use::kTimedCopies),
      returns_(gpu, Stream::Use::kCopies),
      zeroing_(gpu, Stream::Use::kCopies),
      compute_staging_(gpu, compute_, kMiB),
      routes_(gpu, kMaxStagedBytes),
      transfer_ring_(gpu, transfers_, properties.totalGlobalMem),
      scratch_(allocate_on(gpu, scratch_bytes(), free_memory(), compute_.launcher())),
      staged_(allocate(kStagedBytes + kCounters * sizeof(unsigned))) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  const auto uuid = std::as_bytes(std::span(properties.uuid.bytes));
  facts_ = {properties.name,
            fmt::format("{} {:02x} {} {}", properties.name, fmt::join(uuid, ""), driver,
                        driver_release()),
            properties.totalGlobalMem};
}

CudaDevice::~CudaDevice() = default;

Accelerator::Activity CudaDevice::activity() const {
  return {compute_.launcher()->launches(), compute_.host_waits()};
}

uint64_t CudaDevice::free_memory() const {
  use_gpu(gpu_);
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  return std::min<uint64_t>(free, nvml_.free_memory().value_or(free));
}

// With 1,024 rows, a product with 2,048 outputs has 128 blocks, and a multiprocessor wants two.
size_t CudaDevice::tile_rows() const { return multiprocessors_ > 64 ? 2048 : 1024; }

// The expert pool runs four routes for each row of a tile, and a route of Qwen3.6 takes 6.5 KiB.
size_t CudaDevice::scratch_bytes() const {
  return std::max(kScratchBytes, tile_rows() * 28 * kKiB);
}

size_t CudaDevice::overhead_bytes() const {
  return scratch_bytes() + round_up(kStagedBytes + kCounters * sizeof(unsigned), allocation_unit());
}

std::unique_ptr<Buffer> CudaDevice::allocate(size_t bytes) {
  std::unique_ptr<Buffer> buffer = allocate_on(gpu_, bytes, free_memory(), compute_.launcher());
  zeroing_.zero(buffer->data(), bytes);
  zeroing_.finish();
  return buffer;
}

void CudaDevice::download(const void* from, std::span<std::byte> to) {
  compute_staging_.download(from, to);
}

void CudaDevice::copy(const void* from, void* to, size_t bytes) {
  compute_.copy(from, to, bytes, cudaMemcpyDeviceToDevice);
}

void CudaDevice::zero(void* to, size_t bytes) { compute_.zero(to, bytes); }

// The queue's order keeps a slot from being overwritten before its kernels have run.
const void* CudaDevice::stage_bytes(std::span<const std::byte> bytes) {
  require(bytes.size() <= kMaxStagedBytes, "what is staged fits in a slot");
  uint8_t* slot = staged_->data() + stagings_++ % kStagedSlots * kMaxStagedBytes;
  upload(bytes, slot);
  return slot;
}

std::unique_ptr<Pin> CudaDevice::pin(std::span<std::byte> memory) { return pin_for(gpu_, memory); }

void CudaDevice::transfer(std::span<const std::byte> from, void* to) {
  if (from.empty()) return;
  if (is_pinned(gpu_, from.data())) {
    transfers_.copy(from.data(), to, from.size(), cudaMemcpyHostToDevice);
  } else {
    transfer_ring_.upload(from, to);
  }
}

void CudaDevice::retrieve(const void* from, std::span<std::byte> to) {
  returns_.copy(from, to.data(), to.size(), cudaMemcpyDeviceToHost);
}

Stream& CudaDevice::stream_of(StreamId stream) {
  if (stream == StreamId::kCompute) return compute_;
  return stream == StreamId::kTransfer ? transfers_ : returns_;
}

Accelerator::Event CudaDevice::record(StreamId stream) {
  return {stream, stream_of(stream).record()};
}

bool CudaDevice::is_complete(Event event) {
  return stream_of(event.stream).is_complete(event.serial);
}

void CudaDevice::wait(Event event) { stream_of(event.stream).wait(event.serial); }

void CudaDevice::wait_in(StreamId stream, Event event) {
  stream_of(stream).wait_for(stream_of(event.stream), event.serial);
  if (stream == StreamId::kCompute) has_new_data_ = true;
}

std::optional<double> CudaDevice::seconds_between(Event first, Event second) {
  if (first.stream != StreamId::kTransfer || second.stream != StreamId::kTransfer)
    return std::nullopt;
  return transfers_.seconds_between(first.serial, second.serial);
}

}  // namespace spillway::cuda
