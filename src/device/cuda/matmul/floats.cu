#include <algorithm>
#include <array>
#include <bit>

#include "device/cuda/activations.cuh"
#include "device/cuda/matmul/decoders.cuh"
#include "device/cuda/matmul/kernels.cuh"
#include "device/cuda/warp.cuh"

// A team of threads shares a few rows of a matrix, and each takes one run of them at a time. Teams
// are small where rows are short or plentiful, and up to a block where they are long and few.
namespace spillway::cuda {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kSmallestTeam = 16;
constexpr unsigned kTeamPairs = 2;
constexpr unsigned kTeamRows = 2 * kTeamPairs;
constexpr unsigned kMostTokens = 4;
constexpr size_t kBatchTasks = 16;
constexpr size_t kBatchPicks = 128;
constexpr size_t kMaxInputBytes = 40 * kKiB;
constexpr size_t kBlocksPerMultiprocessor = 3;

// All that a launch needs, so that a decode step copies nothing to the device.
struct Batch {
  Rows x;
  Groups groups;
  const uint32_t* staged_picks;  // if there are too many for `picks`
  bool gathers;
  uint32_t team_bits;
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

// By token and row.
template <size_t kTokens>
using Sums = std::array<float, kTokens * kTeamRows>;

// The part of a task that falls to one block.
struct Share {
  uint32_t task;
  uint32_t first_pair;
  uint32_t first_token;
  uint32_t team_bits;

  __device__ uint32_t team() const { return 1U << team_bits; }
};

// Opens a block's shared memory. The runs of the inputs follow.
struct alignas(16) Totals {
  std::array<Sums<kMostTokens>, kThreads / kSmallestTeam> sums;
  std::array<float, 2> factors;  // by side
  // These two would crowd the registers.
  std::array<const float*, kMostTokens> rows;  // of the inputs
  Share share;
};

// A thread's run of each token, and a spare quad that keeps its neighbours in different banks.
constexpr unsigned member_quads(unsigned run, unsigned tokens) { return tokens * run / 4 + 1; }

__device__ float4 load_quad(const float* row, uint32_t at, uint32_t width) {
  if (at + 4 <= width && reinterpret_cast<uintptr_t>(row) % sizeof(float4) == 0) {
    return __ldca(reinterpret_cast<const float4*>(row + at));
  }
  const auto value = [&](uint32_t i) { return i < width ? __ldca(row + i) : 0.0F; };
  return {value(at), value(at + 1), value(at + 2), value(at + 3)};
}

// Of the whole matrix, for this thread's team.
__device__ Words<kTeamRows> team_rows(const Task& task, const Share& share) {
  const uint32_t first_pair = share.first_pair + (threadIdx.x >> share.team_bits) * kTeamPairs;
  Words<kTeamRows> rows;
#pragma unroll
  for (uint32_t i = 0; i < kTeamRows; ++i) {
    const uint32_t row = task.gated ? first_pair + i / 2 : 2 * first_pair + i;
    rows[i] = blockIdx.y * task.rows + min(row, task.rows - 1);
  }
  return rows;
}

// Copies a run for each thread of a team, of each token, to shared memory.
template <unsigned kRun, unsigned kTokens>
__device__ void share_inputs(const Totals& totals, uint32_t width, const Share& share,
                             uint32_t first_run, float4* to) {
  constexpr unsigned kQuads = kRun / 4;
  for (uint32_t i = threadIdx.x; i < share.team() * kQuads; i += kThreads) {
    std::array<float4, kTokens> quads;
#pragma unroll
    for (uint32_t token = 0; token < kTokens; ++token) {
      quads[token] = load_quad(totals.rows[token], first_run * kRun + 4 * i, width);
    }
#pragma unroll
    for (uint32_t token = 0; token < kTokens; ++token) {
      to[i / kQuads * member_quads(kRun, kTokens) + token * kQuads + i % kQuads] = quads[token];
    }
  }
}

template <typename Run, unsigned kTokens>
__device__ __forceinline__ void accumulate(const std::array<Run, kTeamRows>& runs,
                                           const float4* inputs, Sums<kTokens>& sums) {
#pragma unroll
  for (size_t i = 0; i < Run::kRun / 4; ++i) {
    std::array<float4, kTeamRows> weights;
#pragma unroll
    for (size_t row = 0; row < kTeamRows; ++row) weights[row] = runs[row].quad(i);
#pragma unroll
    for (size_t token = 0; token < kTokens; ++token) {
      const float4 x = inputs[token * Run::kRun / 4 + i];
#pragma unroll
      for (size_t row = 0; row < kTeamRows; ++row) {
        const float4 w = weights[row];
        float& sum = sums[token * kTeamRows + row];
        sum = fmaf(w.w, x.w, fmaf(w.z, x.z, fmaf(w.y, x.y, fmaf(w.x, x.x, sum))));
      }
    }
  }
}

// Adds up each value over kLanes lanes, which share out the totals in order. Each exchange halves
// the values that a lane has left.
template <unsigned kLanes, size_t kCount>
__device__ __forceinline__ float share_sums(const std::array<float, kCount>& values) {
  if constexpr (kCount == 1) {
    return warp_sum<kLanes>(values[0]);
  } else {
    const bool upper = threadIdx.x % kLanes >= kLanes / 2;
    std::array<float, kCount / 2> kept;
#pragma unroll
    for (size_t i = 0; i < kCount / 2; ++i) {
      const float low = values[i];
      const float high = values[i + kCount / 2];
      kept[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, kLanes / 2);
    }
    return share_sums<kLanes / 2>(kept);
  }
}

// Each thread finishes one pair of rows for one token.
__device__ void write_results(const Batch& batch, uint32_t tokens, const Totals& totals) {
  const Share share = totals.share;
  const Task& task = batch.tasks[share.task];
  const uint32_t pairs = kThreads * kTeamPairs >> share.team_bits;
  const uint32_t pair = threadIdx.x & (pairs - 1);
  const uint32_t token = (threadIdx.x << share.team_bits) / (kThreads * kTeamPairs);
  if (token >= tokens || share.first_token + token >= task.inputs) return;
  if (share.first_pair + pair >= task.pairs()) return;

  const uint32_t parts = share.team() / kSmallestTeam;
  float first = 0;
  float second = 0;
#pragma unroll 1
  for (uint32_t part = 0; part < parts; ++part) {
    const auto& sums = totals.sums[pair / kTeamPairs * parts + part];
    first += sums[token * kTeamRows + pair % kTeamPairs * 2];
    second += sums[token * kTeamRows + pair % kTeamPairs * 2 + 1];
  }
  first *= totals.factors[0];
  second *= totals.factors[1];

  const uint32_t first_column = blockIdx.y * batch.groups.out_step;
  float* out = task.out + first_column + (share.first_token + token) * task.out_stride;
  if (task.gated) {
    out[share.first_pair + pair] = swiglu(first, second, task.limit);
  } else {
    const uint32_t row = 2 * (share.first_pair + pair);
    out[row] = first;
    if (row + 1 < task.rows) out[row + 1] = second;
  }
}

// As many blocks as leave a thread the registers that it needs.
template <typename Run, unsigned kTokens>
constexpr unsigned kResidentBlocks = kTokens == 1 && sizeof(Run) <= 32 ? 3 : 2;

// Block (x, y) has a share of group y.
template <typename Run, unsigned kTokens>
__global__ void __launch_bounds__(kThreads, (kResidentBlocks<Run, kTokens>))
    multiply_batch(const __grid_constant__ Batch batch) {
  uint32_t index = 0;
#pragma unroll
  for (size_t i = 1; i < kBatchTasks; ++i) index += blockIdx.x >= batch.first_blocks[i] ? 1 : 0;
  const Task& task = batch.tasks[index];
  // Neighbouring blocks take the same rows, so that all but one find them in the cache.
  const uint32_t block = blockIdx.x - batch.first_blocks[index];
  const uint32_t passes = kTokens == 1 ? 1 : (task.inputs + kTokens - 1) / kTokens;
  const Share share{index, block / passes * (kThreads * kTeamPairs >> batch.team_bits),
                    block % passes * kTokens, batch.team_bits};

  const uint32_t member = threadIdx.x & (share.team() - 1);
  Totals& totals = *shared_memory<Totals>();
  float4* inputs = shared_memory<float4>() + sizeof(Totals) / sizeof(float4);
  const uint32_t last_run = (static_cast<uint32_t>(batch.x.width) - 1) / Run::kRun;
  if (threadIdx.x < kTokens) {
    totals.rows[threadIdx.x] =
        batch.input(task.first_input + min(share.first_token + threadIdx.x, task.inputs - 1));
  }
  if (threadIdx.x == 0) totals.share = share;
  __syncthreads();

  Sums<kTokens> sums{};
  for (uint32_t first_run = 0; first_run <= last_run; first_run += share.team()) {
    std::array<Run, kTeamRows> runs;
    // The sums of several tokens leave no registers to keep the rows' addresses between rounds.
    const Words<kTeamRows> rows = team_rows(task, kTokens == 1 ? share : totals.share);
    load_runs(task, rows, min(first_run + member, last_run), runs);
    // What else comes from memory is fetched while those are on their way.
    if (first_run > 0) {
      __syncthreads();
    } else {
      if (threadIdx.x < 2) totals.factors[threadIdx.x] = task.sides[threadIdx.x].global_factor();
      follow_earlier_kernels();
    }
    share_inputs<Run::kRun, kTokens>(totals, batch.x.width, share, first_run, inputs);
    __syncthreads();
    if (first_run + member > last_run) continue;
    accumulate<Run, kTokens>(runs, inputs + member * member_quads(Run::kRun, kTokens), sums);
  }

  const float sum = share_sums<kSmallestTeam>(sums);
  constexpr unsigned kCopies = kSmallestTeam / (kTokens * kTeamRows);
  if (threadIdx.x % kCopies == 0) {
    totals.sums[threadIdx.x / kSmallestTeam][threadIdx.x % kSmallestTeam / kCopies] = sum;
  }
  __syncthreads();
  write_results(batch, kTokens, totals);
}

struct Kernel {
  void (*function)(Batch);
  unsigned run;
  unsigned tokens;

  size_t input_bytes(size_t team) const {
    return team * member_quads(run, tokens) * sizeof(float4);
  }
  size_t blocks(const Task& task, size_t team) const {
    return ceil_div(task.pairs(), kThreads / team * kTeamPairs) * ceil_div(task.inputs, tokens);
  }
};

Kernel choose_kernel(Encoding encoding, std::span<const Task> tasks) {
  const bool single = std::ranges::all_of(tasks, [](const Task& task) { return task.inputs == 1; });
  return visit_weight_encoding(encoding, [&]<typename Format>(Format) {
    using Run = Decoder<Format>;
    return single ? Kernel{multiply_batch<Run, 1>, Run::kRun, 1}
                  : Kernel{multiply_batch<Run, kMostTokens>, Run::kRun, kMostTokens};
  });
}

// The smallest that fills the GPU, since it reads the inputs least often.
size_t choose_team(const CudaDevice& device, const Kernel& kernel, std::span<const Task> tasks,
                   const Inputs& inputs) {
  size_t team = kSmallestTeam;
  for (; team < kThreads && team * kernel.run < inputs.x.width; team *= 2) {
    size_t blocks = 0;
    for (const Task& task : tasks) blocks += kernel.blocks(task, team) * inputs.groups.count;
    if (blocks >= kBlocksPerMultiprocessor * device.multiprocessors()) break;
    if (kernel.input_bytes(2 * team) > kMaxInputBytes) break;
  }
  return team;
}

}  // namespace

void multiply_floats(CudaDevice& device, Encoding encoding, const Inputs& inputs,
                     std::span<const Task> tasks) {
  Batch batch{.x = inputs.x, .groups = inputs.groups, .gathers = !inputs.picks.empty()};
  if (inputs.picks.size() > kBatchPicks) {
    batch.staged_picks = device.stage(inputs.picks);
  } else {
    std::ranges::copy(inputs.picks, batch.picks.begin());
  }

  for (size_t first = 0; first < tasks.size(); first += kBatchTasks) {
    const std::span some = tasks.subspan(first, std::min(kBatchTasks, tasks.size() - first));
    const Kernel kernel = choose_kernel(encoding, some);
    const size_t team = choose_team(device, kernel, some, inputs);
    batch.team_bits = std::countr_zero(team);
    batch.first_blocks.fill(UINT32_MAX);
    uint32_t blocks = 0;
    for (size_t i = 0; i < some.size(); ++i) {
      batch.tasks[i] = some[i];
      batch.first_blocks[i] = blocks;
      blocks += kernel.blocks(some[i], team);
    }
    device.launch(
        kernel.function,
        {dim3(blocks, inputs.groups.count), kThreads, sizeof(Totals) + kernel.input_bytes(team)},
        batch);
  }
}

}  // namespace spillway::cuda
