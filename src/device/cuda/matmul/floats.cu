#include <algorithm>
#include <array>

#include "device/cuda/matmul/float_steps.cuh"
#include "device/cuda/matmul/kernels.cuh"

namespace spillway::cuda {
namespace {

using namespace floats;

constexpr unsigned kMostTokens = 4;
constexpr size_t kBatchTasks = 16;
constexpr size_t kBatchPicks = 128;

// All that a launch needs, so that a decode step copies nothing to the device.
struct Batch {
  Rows x;
  Groups groups;
  const uint32_t* staged_picks;  // if there are too many for `picks`
  bool gathers;
  Teams teams;
  Words<kBatchTasks> first_blocks;  // of each task, then the largest number
  std::array<Task, kBatchTasks> tasks;
  Words<kBatchPicks> picks;

  __device__ const float* input(uint32_t i) const {
    const Rows group = x.columns(size_t{blockIdx.y} * groups.input_step, x.width);
    if (staged_picks) return group.row(staged_picks[i]);
    return group.row(gathers ? picks[i] : i);
  }
};
static_assert(sizeof(Batch) <= 4 * kKiB);

// Block (x, y) has a share of group y.
template <unsigned kTokens>
__global__ void __launch_bounds__(Teams::kMostThreads, Teams::kResidentBlocks)
    multiply_batch(const __grid_constant__ Batch batch) {
  uint32_t index = 0;
#pragma unroll
  for (size_t i = 1; i < kBatchTasks; ++i) index += blockIdx.x >= batch.first_blocks[i] ? 1 : 0;
  const Task& task = batch.tasks[index];
  // Neighbouring blocks take the same rows, so that all but one find them in the cache.
  const uint32_t passes = kTokens == 1 ? 1 : (task.inputs + kTokens - 1) / kTokens;
  const uint32_t own = blockIdx.x - batch.first_blocks[index];
  const uint32_t token = own % passes * kTokens + threadIdx.x;

  auto& block = *shared_memory<Block<kTokens>>();
  if (threadIdx.x < kTokens) {
    float* out = task.out + size_t{blockIdx.y} * batch.groups.out_step;
    block.rows[threadIdx.x] = batch.input(task.first_input + min(token, task.inputs - 1));
    block.outs[threadIdx.x] = token < task.inputs ? out + token * task.out_stride : nullptr;
  }
  if (threadIdx.x == 0) {
    block.share = {own / passes * batch.teams.block_pairs(), blockIdx.y * task.rows,
                   batch.teams.team_bits, batch.teams.chunk_values};
    if (batch.teams.prefetches && token == 0) prefetch_share(task, block.share);
  }
  __syncthreads();
  multiply_share(task, block);
  write_results(task, block);
}

size_t run_of(const Task& task) {
  return visit_weight_encoding(task.encoding,
                               []<typename Format>(Format) { return Decoder<Format>::kRun; });
}

template <unsigned kTokens>
void launch_batch(CudaDevice& device, Batch& batch, std::span<const Task> tasks) {
  size_t pairs = 0;
  for (const Task& task : tasks) pairs += task.pairs() * ceil_div(task.inputs, kTokens);
  const Task& largest = *std::ranges::max_element(tasks, {}, &Task::pairs);
  batch.teams = Teams::choose(device, kTokens, pairs * batch.groups.count, batch.x.width,
                              run_of(largest), size_t{2} * largest.sides[0].row_bytes);
  batch.first_blocks.fill(UINT32_MAX);
  uint32_t blocks = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    batch.tasks[i] = tasks[i];
    batch.first_blocks[i] = blocks;
    blocks +=
        ceil_div(tasks[i].pairs(), batch.teams.block_pairs()) * ceil_div(tasks[i].inputs, kTokens);
  }
  device.launch(multiply_batch<kTokens>,
                {dim3(blocks, batch.groups.count), batch.teams.threads,
                 sizeof(Block<kTokens>) + batch.teams.input_bytes(kTokens, batch.x.width)},
                batch);
}

}  // namespace

void multiply_floats(CudaDevice& device, const Inputs& inputs, std::span<const Task> tasks) {
  if (tasks.empty()) return;
  Batch batch{.x = inputs.x, .groups = inputs.groups, .gathers = !inputs.picks.empty()};
  if (inputs.picks.size() > kBatchPicks) {
    batch.staged_picks = device.stage(inputs.picks);
  } else {
    std::ranges::copy(inputs.picks, batch.picks.begin());
  }

  for (size_t first = 0; first < tasks.size(); first += kBatchTasks) {
    const std::span some = tasks.subspan(first, std::min(kBatchTasks, tasks.size() - first));
    if (std::ranges::all_of(some, [](const Task& task) { return task.inputs == 1; })) {
      launch_batch<1>(device, batch, some);
    } else {
      launch_batch<kMostTokens>(device, batch, some);
    }
  }
}

}  // namespace spillway::cuda
