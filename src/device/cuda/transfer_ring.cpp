#include "device/cuda/transfer_ring.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <tuple>

#include "base/byte_size.h"

namespace spillway::cuda {
namespace {

// Filling one takes far longer than the driver needs to start a host function.
constexpr size_t kSegmentBytes = 4 * kMiB;

size_t count_segments(uint64_t gpu_memory) {
  return std::clamp<size_t>(gpu_memory / 128 / kSegmentBytes, 2, 32);
}

struct Fill {
  std::span<const std::byte> from;
  uint8_t* to;
};

void run_fill(void* argument) {
  const std::unique_ptr<Fill> fill(static_cast<Fill*>(argument));
  std::memcpy(fill->to, fill->from.data(), fill->from.size());
}

}  // namespace

TransferRing::TransferRing(int gpu, Stream& copies, uint64_t gpu_memory)
    : copies_(copies),
      fills_(gpu, Stream::Use::kCopies),
      free_after_(count_segments(gpu_memory)),
      memory_(gpu, free_after_.size() * kSegmentBytes) {}

// Each stream waits only for what the other has queued already, so they cannot deadlock.
void TransferRing::upload(std::span<const std::byte> from, void* to) {
  // The driver may read memory that is not pinned at once, and so before a fill.
  if (!memory_.mapped()) {
    copies_.copy(from.data(), to, from.size(), cudaMemcpyHostToDevice);
    return;
  }
  for (size_t done = 0; done < from.size(); done += kSegmentBytes) {
    const size_t bytes = std::min(from.size() - done, kSegmentBytes);
    const size_t segment = next_++ % free_after_.size();
    uint8_t* staged = memory_.data() + segment * kSegmentBytes;

    fills_.wait_for(copies_, free_after_[segment]);
    auto fill = std::make_unique<Fill>(from.subspan(done, bytes), staged);
    fills_.call(run_fill, fill.get());
    std::ignore = fill.release();  // to run_fill()

    copies_.wait_for(fills_, fills_.record());
    copies_.copy(staged, static_cast<std::byte*>(to) + done, bytes, cudaMemcpyHostToDevice);
    free_after_[segment] = copies_.record();
  }
}

}  // namespace spillway::cuda
