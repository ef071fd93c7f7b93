#include "device/cuda/nvml.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>

#include "device/cuda/nvml_library.h"

namespace spillway::cuda {
namespace {

constexpr int kSuccess = 0;

template <typename Function>
Function* find(const char* name) {
  return reinterpret_cast<Function*>(find_in_nvml(name));
}

std::string spell(std::span<const std::byte> uuid) {
  const auto part = [&](size_t first, size_t count) {
    return fmt::join(uuid.subspan(first, count), "");
  };
  return fmt::format("GPU-{:02x}-{:02x}-{:02x}-{:02x}-{:02x}", part(0, 4), part(4, 2), part(6, 2),
                     part(8, 2), part(10, 6));
}

}  // namespace

// NVML numbers the GPUs in another order than CUDA, and ignores CUDA_VISIBLE_DEVICES.
Nvml::Nvml(std::span<const std::byte, 16> uuid)
    : get_memory_(find<int(void*, Memory*)>("nvmlDeviceGetMemoryInfo")) {
  const auto start = find<int()>("nvmlInit_v2");
  const auto get_gpu = find<int(const char*, void**)>("nvmlDeviceGetHandleByUUID");
  if (!start || !get_gpu || !get_memory_ || start() != kSuccess) return;
  shut_down_ = find<int()>("nvmlShutdown");
  if (get_gpu(spell(uuid).c_str(), &gpu_) != kSuccess) gpu_ = nullptr;
}

Nvml::~Nvml() {
  if (shut_down_) shut_down_();
}

std::optional<uint64_t> Nvml::free_memory() const {
  Memory memory{};
  if (!gpu_ || get_memory_(gpu_, &memory) != kSuccess) return std::nullopt;
  return memory.free;
}

}  // namespace spillway::cuda
