#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "device/cuda/memory.h"
#include "device/cuda/stream.h"

namespace spillway::cuda {

// A ring of pinned memory that takes experts which are not pinned to the GPU. A stream of host
// functions fills it, so the caller's thread neither copies nor waits.
class TransferRing {
 public:
  // Its size follows the GPU's memory, as the size of the models does.
  TransferRing(int gpu, Stream& copies, uint64_t gpu_memory);

  // `from` must not change until a later event of `copies` has completed.
  void upload(std::span<const std::byte> from, void* to);

 private:
  Stream& copies_;
  Stream fills_;
  std::vector<uint64_t> free_after_;  // for each segment, an event of `copies_`
  HostMemory memory_;
  size_t next_ = 0;
};

}  // namespace spillway::cuda
