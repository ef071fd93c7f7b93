#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace spillway::cuda {

// A GPU as the driver's management library sees it. Under Windows' driver model, CUDA can overstate
// the free memory by gigabytes, and NVML does not.
class Nvml {
 public:
  // As the library writes it.
  struct Memory {
    uint64_t total;
    uint64_t free;
    uint64_t used;
  };

  explicit Nvml(std::span<const std::byte, 16> uuid);
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  // Nothing if NVML is absent, or does not know. From any thread.
  std::optional<uint64_t> free_memory() const;

 private:
  int (*shut_down_)() = nullptr;  // set once NVML has started
  int (*get_memory_)(void* gpu, Memory* memory) = nullptr;
  void* gpu_ = nullptr;
};

}  // namespace spillway::cuda
