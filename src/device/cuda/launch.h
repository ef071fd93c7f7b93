#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/byte_size.h"

namespace spillway::cuda {

// The shape of a kernel's launch.
struct Grid {
  // What a block may have on every supported GPU.
  static constexpr size_t kMaxSharedBytes = 99 * kKiB;

  dim3 blocks;
  unsigned threads;
  size_t shared_bytes = 0;
  // For a few blocks that run for long. If they started early, they would crowd onto the
  // multiprocessors that the kernel before leaves first.
  bool spreads = false;
};

// A call of a kernel, with its own copy of the arguments.
class Launch {
 public:
  static constexpr size_t kMaxArguments = 8;
  static constexpr size_t kMaxArgumentBytes = 4 * kKiB;

  using Arguments = std::span<const std::span<const std::byte>>;

  // With `early`, the kernel may start before those ahead of it have ended.
  void assign(void* kernel, const Grid& grid, bool early, Arguments arguments);

  // The same for equal launches, unless the padding in their arguments differs.
  uint64_t hash() const;
  void queue(cudaStream_t stream);
  // `previous` is null for a graph's first.
  cudaGraphNode_t add_to(cudaGraph_t graph, cudaGraphNode_t previous);

 private:
  void* kernel_ = nullptr;
  Grid grid_{};
  bool early_ = false;
  size_t size_ = 0;
  std::array<void*, kMaxArguments> arguments_{};
  std::array<std::byte, kMaxArgumentBytes> bytes_{};
};

}  // namespace spillway::cuda
