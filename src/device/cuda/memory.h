#pragma once

#include <memory>
#include <span>

#include "base/mapping.h"
#include "device/accelerator.h"
#include "device/cuda/launcher.h"

// Buffers and pins may outlive the device, and wait for the whole GPU when they are destroyed.
namespace spillway::cuda {

// For destructors. If the GPU has failed, the next call that can throw says so.
void finish_work(int gpu) noexcept;

inline constexpr size_t kAllocationUnit = 2 * kMiB;

// Not zeroed, and refused if it takes more than is `free`. Before it is freed, the kernels that
// `user` holds back are run.
std::unique_ptr<Buffer> allocate_on(int gpu, size_t bytes, uint64_t free,
                                    std::weak_ptr<Launcher> user);

// Null if the system refuses.
std::unique_ptr<Pin> pin_for(int gpu, std::span<std::byte> memory);
bool is_pinned(int gpu, const void* address);

// Memory of the host's that is pinned, unless the system refuses. Kernels that use it must have
// been queued, and not just held back, before it goes.
class HostMemory {
 public:
  HostMemory(int gpu, size_t bytes);
  HostMemory(const HostMemory&) = delete;
  HostMemory& operator=(const HostMemory&) = delete;
  ~HostMemory() { finish_work(gpu_); }

  uint8_t* data() const { return memory_.data(); }
  // Where kernels find it. Null if it is not pinned.
  uint8_t* mapped() const { return mapped_; }

 private:
  int gpu_;
  Mapping memory_;
  std::unique_ptr<Pin> pin_;
  uint8_t* mapped_ = nullptr;
};

}  // namespace spillway::cuda
