#include "device/cuda/launch.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "device/cuda/check.h"

namespace spillway::cuda {
namespace {

// A kernel has to ask for more.
constexpr size_t kDefaultSharedBytes = 48 * kKiB;

}  // namespace

void Launch::assign(void* kernel, const Grid& grid, bool early, Arguments arguments) {
  kernel_ = kernel;
  grid_ = grid;
  early_ = early;
  size_ = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    arguments_[i] = std::memcpy(&bytes_[size_], arguments[i].data(), arguments[i].size());
    size_ += arguments[i].size();
  }
}

uint64_t Launch::hash() const {
  const std::array<uint64_t, 7> shape{reinterpret_cast<uintptr_t>(kernel_),
                                      grid_.blocks.x,
                                      grid_.blocks.y,
                                      grid_.blocks.z,
                                      grid_.threads,
                                      grid_.shared_bytes,
                                      early_ ? 1U : 0U};
  return XXH3_64bits(bytes_.data(), size_) ^ XXH3_64bits_withSeed(shape.data(), sizeof shape, 1);
}

void Launch::queue(cudaStream_t stream) {
  if (grid_.shared_bytes > kDefaultSharedBytes) {
    // Never less than before, which a graph may count on.
    const auto bytes = static_cast<int>(std::max(grid_.shared_bytes, Grid::kMaxSharedBytes));
    check(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
          "cudaFuncSetAttribute");
  }
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid_.blocks, grid_.threads, grid_.shared_bytes,
                                  stream,       &early,        early_ ? 1U : 0U};
  check(cudaLaunchKernelExC(&config, kernel_, arguments_.data()), "cudaLaunchKernelExC");
}

cudaGraphNode_t Launch::add_to(cudaGraph_t graph, cudaGraphNode_t previous) {
  const cudaKernelNodeParams parameters{kernel_, grid_.blocks, grid_.threads,
                                        static_cast<unsigned>(grid_.shared_bytes),
                                        arguments_.data()};
  cudaGraphNode_t node = nullptr;
  check(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters), "cudaGraphAddKernelNode");
  if (previous == nullptr) return node;
  const cudaGraphEdgeData overlap{.from_port = cudaGraphKernelNodePortProgrammatic,
                                  .type = cudaGraphDependencyTypeProgrammatic};
  check(cudaGraphAddDependencies(graph, &previous, &node, early_ ? &overlap : nullptr, 1),
        "cudaGraphAddDependencies");
  return node;
}

}  // namespace spillway::cuda
