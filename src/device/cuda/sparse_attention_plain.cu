#include <array>
#include <cmath>

#include "device/cuda/instructions.cuh"
#include "device/cuda/sparse_attention.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kWarps = 4;
constexpr unsigned kResidentBlocks = 4;
static_assert(kTileKeys == kWarpSize);

// Shared memory holds one for each warp, and then each warp's sums.
struct Tile {
  std::array<const void*, kTileKeys> entries;
  std::array<float, kTileKeys> weights;
};

// A warp for each head. Its lanes take an entry each for the scores, and then columns for the sums.
template <typename Value>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    sparse_attention_plain(const __grid_constant__ SparseAttentionCall call) {
  follow_earlier_kernels();
  const unsigned warp = threadIdx.x / kWarpSize;
  const unsigned lane = threadIdx.x % kWarpSize;
  const auto [token, first_head] = block_place(call, kWarps);
  const unsigned head = first_head + warp;
  if (head >= call.queries.group) return;
  const unsigned columns = call.splits.out.size;
  Tile& tile = shared_memory<Tile>()[warp];
  float* sums = reinterpret_cast<float*>(shared_memory<Tile>() + kWarps) + size_t{warp} * columns;
  for (unsigned column = lane; column < columns; column += kWarpSize) sums[column] = 0;

  const float* query = call.queries.at(token * call.queries.group + head);
  const TokenEntries entries = call.entries_of(token);
  const unsigned end = call.splits.end_key(entries.count);
  Softmax softmax;
  for (unsigned first = call.splits.first_key(); first < end; first += kTileKeys) {
    const unsigned count = min(end - first, kTileKeys);
    const auto* entry = call.entry<Value>(entries, first + min(lane, count - 1));
    float dot = 0;
    for (unsigned i = 0; i < call.queries.size; ++i) dot += query[i] * load_value(entry + i);
    const float score = lane < count ? dot * call.scale() : -INFINITY;
    const float factor = softmax.raise_to(warp_max(score));
    __syncwarp();
    tile.entries[lane] = entry;
    tile.weights[lane] = exp2f(score - softmax.level);
    softmax.total += tile.weights[lane];
    __syncwarp();

    for (unsigned column = lane; column < columns; column += kWarpSize) {
      float sum = 0;
      for (unsigned i = 0; i < count; ++i) {
        sum += tile.weights[i] * load_value(static_cast<const Value*>(tile.entries[i]) + column);
      }
      sums[column] = sums[column] * factor + sum;
    }
  }

  softmax.total = warp_sum(softmax.total);
  const auto [to, factor] = call.finish(token, head, softmax, lane == 0);
  for (unsigned column = lane; column < columns; column += kWarpSize)
    to[column] = sums[column] * factor;
}

}  // namespace

SparseAttentionKernel plain_sparse_kernel(size_t width, bool f32_entries) {
  return {f32_entries ? sparse_attention_plain<float> : sparse_attention_plain<uint16_t>, kWarps,
          kWarps * kWarpSize, kWarps * (sizeof(Tile) + width * sizeof(float)), kResidentBlocks};
}

}  // namespace spillway::cuda
