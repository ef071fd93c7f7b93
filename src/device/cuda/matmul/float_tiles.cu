#include <algorithm>
#include <array>

#include "device/cuda/host_list.cuh"
#include "device/cuda/matmul/decoders/plain.cuh"
#include "device/cuda/matmul/input_run.cuh"
#include "device/cuda/matmul/kernels.cuh"
#include "device/cuda/warp.cuh"

// A block multiplies 32 rows of a matrix by 32 tokens. Routers have few rows, so the tile is small,
// and the warps share out its columns.
namespace spillway::cuda {
namespace {

constexpr unsigned kWarps = 8;
constexpr unsigned kThreads = kWarps * kWarpSize;
constexpr unsigned kSide = 32;
// In each step a thread loads one run of a row, and the same of a token.
constexpr unsigned kRun = kInputRunValues;
constexpr unsigned kRunQuads = kRun / 4;
constexpr unsigned kStepRuns = kThreads / kSide;
// Lane l has every kRowLanes-th row from l % kRowLanes on, and the tokens likewise.
constexpr unsigned kRowLanes = 8;
constexpr unsigned kTokenLanes = kWarpSize / kRowLanes;

using Tasks = HostList<Task, 4>;
using Sums = std::array<std::array<float, kSide / kRowLanes>, kSide / kTokenLanes>;
// The spare quad keeps neighbouring rows in different banks.
using Panel = std::array<std::array<float4, kStepRuns * kRunQuads + 1>, kSide>;

struct Step {
  Panel weights;
  Panel inputs;
};

// By warp, token and row. They take the place of the last step.
using Totals = std::array<std::array<std::array<float, kSide>, kSide>, kWarps>;
static_assert(sizeof(Totals) <= sizeof(Step));

__device__ __forceinline__ void accumulate(const Step& step, Sums& sums) {
  const uint32_t lane = threadIdx.x % kWarpSize;
#pragma unroll 1
  for (uint32_t i = 0; i < kRunQuads; ++i) {
    const uint32_t quad = i * kWarps + threadIdx.x / kWarpSize;
    std::array<float4, kSide / kRowLanes> weights;
#pragma unroll
    for (uint32_t row = 0; row < weights.size(); ++row) {
      weights[row] = step.weights[row * kRowLanes + lane % kRowLanes][quad];
    }
#pragma unroll
    for (uint32_t token = 0; token < sums.size(); ++token) {
      const float4 x = step.inputs[token * kTokenLanes + lane / kRowLanes][quad];
#pragma unroll
      for (uint32_t row = 0; row < weights.size(); ++row) {
        const float4 w = weights[row];
        float& sum = sums[token][row];
        sum = fmaf(w.w, x.w, fmaf(w.z, x.z, fmaf(w.y, x.y, fmaf(w.x, x.x, sum))));
      }
    }
  }
}

__device__ __forceinline__ void write_results(const Task& task, const Sums& sums) {
  const uint32_t warp = threadIdx.x / kWarpSize;
  const uint32_t lane = threadIdx.x % kWarpSize;
  Totals& totals = *shared_memory<Totals>();
#pragma unroll
  for (uint32_t token = 0; token < sums.size(); ++token) {
#pragma unroll
    for (uint32_t row = 0; row < sums[token].size(); ++row) {
      totals[warp][token * kTokenLanes + lane / kRowLanes][row * kRowLanes + lane % kRowLanes] =
          sums[token][row];
    }
  }
  __syncthreads();
  const uint32_t row = blockIdx.x * kSide + lane;
  for (uint32_t i = warp; i < kSide; i += kWarps) {
    const uint32_t token = blockIdx.y * kSide + i;
    if (row >= task.rows || token >= task.inputs) return;
    float total = 0;
#pragma unroll
    for (const auto& of_warp : totals) total += of_warp[i][lane];
    task.out[token * task.out_stride + row] = total * task.sides[0].global_factor();
  }
}

// Block (x, y, z) has the x-th rows and the y-th tokens of task z.
template <typename Run>
__global__ void __launch_bounds__(kThreads, 2)
    multiply_float_tile(Rows x, const __grid_constant__ Tasks tasks) {
  static_assert(Run::kRun == kRun);
  follow_earlier_kernels();
  const Task& task = tasks.at(blockIdx.z);
  if (blockIdx.x * kSide >= task.rows || blockIdx.y * kSide >= task.inputs) return;
  const uint32_t line = threadIdx.x / kStepRuns;
  const uint32_t place = threadIdx.x % kStepRuns;
  const Words<1> row{min(blockIdx.x * kSide + line, task.rows - 1)};
  const float* token = x.row(task.first_input + min(blockIdx.y * kSide + line, task.inputs - 1));
  const uint32_t last_run = (static_cast<uint32_t>(x.width) - 1) / kRun;

  std::array<Run, 1> weights;
  InputRun inputs;
  const auto load = [&](uint32_t run) {
    load_runs(task, row, min(run, last_run), weights);
    inputs = load_input_run(token, run * kRun, x.width);
  };
  load(place);
  Step& step = *shared_memory<Step>();
  Sums sums{};
  for (uint32_t first_run = 0; first_run <= last_run; first_run += kStepRuns) {
#pragma unroll
    for (uint32_t i = 0; i < kRunQuads; ++i) {
      step.weights[line][i * kStepRuns + place] = weights[0].quad(i);
      step.inputs[line][i * kStepRuns + place] = inputs[i];
    }
    __syncthreads();
    load(first_run + kStepRuns + place);
    accumulate(step, sums);
    __syncthreads();
  }
  write_results(task, sums);
}

auto choose_kernel(Encoding encoding) {
  if (encoding == Encoding::kF32) return multiply_float_tile<Decoder<formats::F32>>;
  return encoding == Encoding::kF16 ? multiply_float_tile<Decoder<formats::F16>>
                                    : multiply_float_tile<Decoder<formats::Bf16>>;
}

}  // namespace

void multiply_float_tiles(CudaDevice& device, Encoding encoding, Rows x,
                          std::span<const Task> tasks) {
  const dim3 blocks(ceil_div(std::ranges::max(tasks, {}, &Task::rows).rows, kSide),
                    ceil_div(std::ranges::max(tasks, {}, &Task::inputs).inputs, kSide),
                    tasks.size());
  device.launch(choose_kernel(encoding), {blocks, kThreads, sizeof(Step)}, x, Tasks(device, tasks));
}

}  // namespace spillway::cuda
