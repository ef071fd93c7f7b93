#pragma once

#include <array>
#include <span>

#include "device/cuda/memory.h"
#include "device/cuda/stream.h"

namespace spillway::cuda {

// A ring of pinned memory through which one stream copies any amount to and from memory that is
// not. Small copies share a segment, and so an event. If pinning is refused, it is only slower.
class Staging {
 public:
  Staging(int gpu, Stream& stream, size_t segment_bytes);

  // Done with `from` when it returns, which it does at once unless the ring is full.
  void upload(std::span<const std::byte> from, void* to);
  void download(const void* from, std::span<std::byte> to);
  // A copy of up to a segment's bytes, aligned, for the stream's next kernel to read where it lies.
  // Null if kernels cannot reach the ring.
  const uint8_t* lend(std::span<const std::byte> from);

 private:
  static constexpr size_t kSegments = 4;

  // Room for so many bytes, or for a segment's if that is less.
  std::span<std::byte> take(size_t bytes);

  Stream& stream_;
  size_t segment_bytes_;
  HostMemory memory_;
  std::array<uint64_t, kSegments> free_after_{};  // events
  size_t segment_ = 0;
  size_t used_ = 0;
};

}  // namespace spillway::cuda
