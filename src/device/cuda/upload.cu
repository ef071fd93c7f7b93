#include <algorithm>

#include "base/arithmetic.h"
#include "device/cuda/cuda_device.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kThreads = 256;
constexpr size_t kWord = sizeof(uint4);

// A thread takes one word. `from` is aligned to that.
__global__ void __launch_bounds__(kThreads) fetch(const uint8_t* from, uint8_t* to, size_t bytes) {
  const size_t first = (size_t{blockIdx.x} * kThreads + threadIdx.x) * kWord;
  if (first + kWord <= bytes && reinterpret_cast<uintptr_t>(to) % kWord == 0) {
    *reinterpret_cast<uint4*>(to + first) = *reinterpret_cast<const uint4*>(from + first);
    return;
  }
  for (size_t at = first; at < first + kWord && at < bytes; ++at) to[at] = from[at];
}

}  // namespace

// A copy would wait for the copy engine, behind the experts that the other queue is moving, and
// hold up every kernel after it. So what is small is fetched by a kernel.
void CudaDevice::upload(std::span<const std::byte> from, void* to) {
  const uint8_t* lent = from.size() <= kMaxStagedBytes ? compute_staging_.lend(from) : nullptr;
  if (!lent) {
    compute_staging_.upload(from, to);
    return;
  }
  const auto words = static_cast<unsigned>(ceil_div(from.size(), kWord));
  const Grid grid{static_cast<unsigned>(ceil_div(words, kThreads)), std::min(words, kThreads)};
  launch(fetch, grid, lent, static_cast<uint8_t*>(to), from.size());
}

}  // namespace spillway::cuda
