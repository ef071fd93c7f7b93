#include "device/cuda/listed_experts.cuh"

#include "device/cuda/matmul/float_steps.cuh"
#include "device/cuda/matmul/kernels.cuh"

namespace spillway::cuda {
namespace {

using namespace floats;

// One of the two products of all the listed experts.
struct Call {
  ExpertList list;
  Teams teams;
  bool is_down;
  Rows in;   // a row for each token, or for each expert's down product
  Rows out;  // a row for each expert
  Rows y;
  unsigned* counters;
};

struct Shared {
  // These keep the registers free while the product runs.
  alignas(16) std::array<Task, 2> tasks;  // this product, and the other
  unsigned* counter;
  const float* results;  // of the token, at the block's first column
  float* y;
  uint32_t columns;
  float weight;
  bool is_last;
  Block<1> block;  // which the inputs follow
};

// The last of a token's blocks to finish these columns adds them up, always in the same order.
__device__ void add_up(const Call& call, Shared& shared) {
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    const uint32_t last = call.list.per_row - 1;
    shared.is_last = atomicInc(shared.counter, last) == last;
  }
  __syncthreads();
  if (!shared.is_last || threadIdx.x >= shared.columns) return;
  __threadfence();
  const float* results = shared.results + threadIdx.x;
  float sum = 0;
  constexpr uint32_t kAtOnce = 12;
  for (uint32_t first = 0; first < call.list.per_row; first += kAtOnce) {
    std::array<float, kAtOnce> terms;
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      terms[i] =
          first + i < call.list.per_row ? __ldcg(results + (first + i) * call.out.stride) : 0;
    }
#pragma unroll
    for (const float term : terms) sum += term;
  }
  shared.y[threadIdx.x] = sum;
}

// Block (x, y) has the y-th share of the x-th expert, so that tokens with the same expert read its
// weights at about the same time.
__global__ void __launch_bounds__(Teams::kMostThreads, Teams::kResidentBlocks)
    multiply_listed(const __grid_constant__ Call call) {
  // The first product waits for the list before it lets the second start, which then need not.
  if (!call.is_down) wait_for_earlier_kernels();
  auto& shared = *shared_memory<Shared>();
  Block<1>& block = shared.block;
  constexpr unsigned kWords = sizeof(ExpertTasks) / sizeof(uint4);
  static_assert(sizeof(Task) % sizeof(uint4) == 0);
  if (threadIdx.x < kWords) {
    const auto* words = reinterpret_cast<const uint4*>(call.list.experts + blockIdx.x);
    const unsigned word = (threadIdx.x + (call.is_down ? kWords / 2 : 0)) % kWords;
    reinterpret_cast<uint4*>(shared.tasks.data())[threadIdx.x] = __ldcg(words + word);
  }
  const uint32_t pairs = call.teams.block_pairs();
  if (threadIdx.x == kWarpSize) {
    const uint32_t token = blockIdx.x / call.list.per_row;
    block.rows[0] = call.in.row(call.is_down ? blockIdx.x : token);
    block.outs[0] = call.out.row(blockIdx.x);
    block.share = {blockIdx.y * pairs, 0, call.teams.team_bits, call.teams.chunk_values};
    shared.weight = 1;
    if (call.is_down) {
      const uint32_t first = 2 * blockIdx.y * pairs;
      shared.weight = __ldcg(call.list.weights + blockIdx.x);
      shared.counter = call.counters + (token * gridDim.y + blockIdx.y);
      shared.results = call.out.row(size_t{token} * call.list.per_row) + first;
      shared.y = call.y.row(token) + first;
      shared.columns = min(2 * pairs, static_cast<uint32_t>(call.y.width) - first);
    }
  }
  __syncthreads();

  const Task& task = shared.tasks[0];
  if (blockIdx.y * pairs < task.pairs()) {
    if (threadIdx.x == 0 && call.teams.prefetches && !call.is_down) {
      prefetch_share(task, block.share);
      const Task& down = shared.tasks[1];
      const uint32_t rows = (down.rows + gridDim.y - 1) / gridDim.y;
      const uint32_t first = min(blockIdx.y * rows, down.rows);
      prefetch_rows(down.sides[0], first, min(rows, down.rows - first));
    }
    multiply_share(task, block);
    write_results(task, block, shared.weight);
  } else {
    follow_earlier_kernels();
    if (call.is_down && threadIdx.x < shared.columns)
      block.outs[0][2 * blockIdx.y * pairs + threadIdx.x] = 0;
  }
  if (call.is_down) add_up(call, shared);
}

void launch(CudaDevice& device, Call call, size_t pairs) {
  const size_t experts = call.out.count;
  // The host does not know the encodings, so it counts on long runs and about a byte a value.
  call.teams =
      Teams::choose(device, 1, experts * pairs, call.in.width, kLongestRun, 2 * call.in.width);
  const dim3 blocks(experts, ceil_div(pairs, call.teams.block_pairs()));
  require(!call.is_down || call.y.count * blocks.y <= CudaDevice::kCounters,
          "there are enough counters");
  device.launch(
      multiply_listed,
      {blocks, call.teams.threads, sizeof(Shared) + call.teams.input_bytes(1, call.in.width)},
      call);
}

}  // namespace

ExpertTasks ExpertTasks::of(const ExpertWeights& weights) {
  const auto row = [](size_t width) { return Rows::dense(nullptr, 1, width); };
  const Rows outer = row(weights.down.format.rows);
  const Rows inner = row(weights.up.format.rows);
  return {make_task({&weights.up, &weights.gate, 0, inner, weights.limit}, {outer}),
          make_task({&weights.down, nullptr, 0, outer}, {inner})};
}

void run_listed_experts(CudaDevice& device, Rows x, const ExpertList& list, size_t width,
                        float* scratch, Rows y) {
  const size_t experts = x.count * list.per_row;
  const Rows hidden{scratch, experts, width, round_up(width, 4)};
  const Rows results = Rows::dense(hidden.row(experts), experts, y.width);
  launch(device, {.list = list, .in = x, .out = hidden}, width);
  launch(device, {list, {}, true, hidden, results, y, device.counters()}, ceil_div(y.width, 2));
}

}  // namespace spillway::cuda
