#include "device/cuda/matmul/tile_list.cuh"

#include <algorithm>
#include <array>

namespace spillway::cuda {
namespace {

constexpr unsigned kFewestTileTokens = 32;
constexpr size_t kMaxTiles = 512;
constexpr uint32_t kTilesAtOnce = 8;

// The most that leaves no multiprocessor idle.
uint32_t choose_tile_tokens(const CudaDevice& device, std::span<const Task> tasks, size_t groups) {
  uint32_t tokens = kTileTokens;
  for (; tokens > kFewestTileTokens; tokens /= 2) {
    size_t blocks = 0;
    for (const Task& task : tasks) {
      blocks += ceil_div(task.pairs(), kTilePairs) * ceil_div(task.inputs, tokens);
    }
    if (blocks * groups >= device.multiprocessors()) break;
  }
  return tokens;
}

}  // namespace

void launch_tiles(CudaDevice& device, const TileKernel& kernel, const Inputs& inputs,
                  std::span<const Task> tasks, const Operands& operands) {
  const uint32_t tile_tokens = choose_tile_tokens(device, tasks, inputs.groups.count);
  std::array<Task, kMaxTiles> tiles;
  static_assert(sizeof(tiles) <= CudaDevice::kMaxStagedBytes);
  uint32_t count = 0;
  uint32_t pairs = 0;
  const auto flush = [&] {
    const dim3 blocks(std::min(count, kTilesAtOnce), ceil_div(pairs, kTilePairs),
                      ceil_div(count, kTilesAtOnce));
    device.launch(kernel.function, {blocks, kernel.threads, kernel.shared_bytes},
                  {device.stage(std::span<const Task>(tiles.data(), count)), count}, operands);
    count = pairs = 0;
  };
  const auto add_tiles = [&](const Task& task, uint32_t group) {
    for (uint32_t first = 0; first < task.inputs; first += tile_tokens) {
      if (count == kMaxTiles) flush();
      Task& tile = tiles[count++] = task;
      tile.out += first * task.out_stride + size_t{group} * inputs.groups.out_step;
      tile.first_row = group * task.rows;
      tile.first_input += group * inputs.count() + first;
      tile.inputs = std::min(tile_tokens, task.inputs - first);
      pairs = std::max(pairs, task.pairs());
    }
  };
  for (const Task& task : tasks) {
    for (uint32_t group = 0; group < inputs.groups.count; ++group) add_tiles(task, group);
  }
  flush();
}

}  // namespace spillway::cuda
