#include <algorithm>

#include "base/arithmetic.h"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kThreads = 256;
constexpr size_t kWord = sizeof(uint4);

// A thread takes one word. `from` is aligned and padded to that.
__global__ void __launch_bounds__(kThreads) fetch(const uint8_t* from, uint8_t* to, size_t bytes) {
  const size_t first = (size_t{blockIdx.x} * kThreads + threadIdx.x) * kWord;
  // The link may be busy with experts, so this waits for it while earlier kernels run.
  const uint4 word = first < bytes ? *reinterpret_cast<const uint4*>(from + first) : uint4{};
  follow_earlier_kernels();
  if (first + kWord <= bytes && reinterpret_cast<uintptr_t>(to) % kWord == 0) {
    *reinterpret_cast<uint4*>(to + first) = word;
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
  has_new_data_ = true;
}

// A newer GPU may be running the code for an older one.
bool CudaDevice::can_overlap_kernels() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, handle_of(fetch)), "cudaFuncGetAttributes");
  return attributes.ptxVersion >= 90;
}

}  // namespace spillway::cuda
