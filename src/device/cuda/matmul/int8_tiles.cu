#include <algorithm>
#include <array>
#include <stdexcept>

#include "device/cuda/activations.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/matmul/decoders.cuh"
#include "device/cuda/matmul/kernels.cuh"
#include "device/cuda/matmul/tile_list.cuh"
#include "device/cuda/warp.cuh"

// A block multiplies 128 rows of a matrix by up to 128 tokens, a slice of columns in each step. The
// weights' codes go to the tensor cores unscaled, and so exactly. An mma's first operand is the
// high and the low bytes of eight tokens, and its second is one group of eight rows. GeForce cards
// do that in half the time that they take for F16.
namespace spillway::cuda {
namespace {

constexpr unsigned kWarps = 4;
constexpr unsigned kThreads = kWarps * kWarpSize;
constexpr unsigned kWarpRows = 2 * kTilePairs / kWarps;
constexpr unsigned kMmaTokens = 8;
constexpr unsigned kLaneTokens = kTileTokens / kMmaTokens;
// A tile that is not full skips this many of a lane's tokens at a time.
constexpr unsigned kSkippedTokens = 2;
constexpr unsigned kGroups = IntegerSlice::kGroups;
constexpr unsigned kSliceChunks = sizeof(IntegerSlice) / sizeof(uint4);

// A warp's rows of one step. If the task is gated, they alternate between its sides.
struct WarpWeights {
  // The spare chunk keeps neighbouring rows in different banks.
  std::array<std::array<uint4, IntegerSlice::kValues / sizeof(uint4) + 1>, kWarpRows> codes;
  std::array<std::array<float, kWarpRows>, kGroups> scales;
  std::array<std::array<float, kWarpRows>, kGroups> offsets;
};

using Stage = std::array<IntegerSlice, kTileTokens>;

struct Shared {
  std::array<Stage, 2> stages;
  std::array<WarpWeights, kWarps> weights;
};

// Lane l has tokens l / 4, l / 4 + 8 and so on, and in each half of the warp's rows the four that
// start at l % 4 * 4.
using LaneRows = std::array<float4, 2>;
using Sums = std::array<LaneRows, kLaneTokens>;

template <typename Run>
constexpr bool kHasOffset = requires(Run run) { run.byte_offset(); };

// Takes a warp's weights through its registers to shared memory. kLanes lanes share as many rows,
// and each has the same columns of them all.
template <typename Run, bool kAligned>
class WeightLoader {
 public:
  __device__ WeightLoader(const Task& tile, uint32_t width)
      : last_step_((width - 1) / IntegerSlice::kValues), last_run_((width - 1) / Run::kRun) {
#pragma unroll
    for (uint32_t i = 0; i < kLanes; ++i) {
      const uint32_t row = 2 * Tiles::first_pair() + threadIdx.x / kLanes * kLanes + i;
      const uint32_t index = tile.first_row + min(tile.gated ? row / 2 : row, tile.rows - 1);
      rows_[i] = {.codes = RowReader<true>{tile.sides[row % 2], index}.codes(0)};
    }
  }

  __device__ __forceinline__ void load(uint32_t step) {
    const uint32_t first = (min(step, last_step_) * kLanes + threadIdx.x % kLanes) * kRuns;
    for_each([&](uint32_t i, uint32_t j) {
      // With whole slices, the compiler sees what neighbouring runs share, and loads it once.
      runs_[i][j].load(RowReader<kAligned>{rows_[i], 0},
                       kAligned ? first + j : min(first + j, last_run_));
    });
  }

  __device__ __forceinline__ void store(WarpWeights& to) const {
    for_each([&](uint32_t i, uint32_t j) {
      const uint32_t row = threadIdx.x % kWarpSize / kLanes * kLanes + i;
      const uint32_t column = (threadIdx.x % kLanes * kRuns + j) * Run::kRun;
      const Run& run = runs_[i][j];
#pragma unroll
      for (size_t quad = 0; quad < Run::kRun / 4; quad += 4) {
        to.codes[row][column / sizeof(uint4) + quad / 4] = {
            run.bytes(quad), run.bytes(quad + 1), run.bytes(quad + 2), run.bytes(quad + 3)};
      }
      if (j * Run::kRun % IntegerSlice::kGroupValues != 0) return;
      const uint32_t group = column / IntegerSlice::kGroupValues;
      to.scales[group][row] = run.byte_scale();
      if constexpr (kHasOffset<Run>) to.offsets[group][row] = run.byte_offset();
    });
  }

 private:
  // One lane for a row repeats the least work, but only wide loads can afford a cache line for
  // each.
  static constexpr unsigned kLanes = Run::kAlignment == sizeof(uint4) ? 1 : 2;
  static constexpr unsigned kRuns = IntegerSlice::kValues / Run::kRun / kLanes;

  __device__ __forceinline__ static void for_each(const auto& visit) {
#pragma unroll
    for (uint32_t i = 0; i < kLanes * kRuns; ++i) visit(i / kRuns, i % kRuns);
  }

  uint32_t last_step_;
  uint32_t last_run_;
  std::array<Weights, kLanes> rows_;  // each as a matrix of its own
  std::array<std::array<Run, kRuns>, kLanes> runs_;
};

// Absent tokens become zeros.
__device__ void request_tokens(const uint4* from, uint32_t tokens, Stage& stage) {
  uint4* to = reinterpret_cast<uint4*>(&stage) + threadIdx.x;
  const int chunks = static_cast<int>(tokens * kSliceChunks - threadIdx.x);
#pragma unroll
  for (int i = 0; i < int{kTileTokens * kSliceChunks}; i += kThreads) {
    copy_async(to + i, from + i, i < chunks);
  }
  commit_copies();
}

// Four of a lane's rows, in one group of columns.
struct RowQuad {
  uint4 codes;  // the second operands of two mmas
  float4 scales;
  float4 offsets;
};

__device__ RowQuad load_rows(const WarpWeights& weights, uint32_t group, uint32_t first_row) {
  const uint32_t lane = threadIdx.x % kWarpSize;
  const uint32_t named = first_row + lane % 8 / 2 * 4 + lane / 16 * 2 + lane % 2;
  const uint32_t own = first_row + lane % 4 * 4;
  return {load_matrices(&weights.codes[named][group * 2 + lane / 8 % 2]),
          *reinterpret_cast<const float4*>(&weights.scales[group][own]),
          *reinterpret_cast<const float4*>(&weights.offsets[group][own])};
}

template <bool kOffsets>
__device__ __forceinline__ void add_products(const uint4& inputs, float input_sum,
                                             const RowQuad& rows, float4& sums) {
  // An integer sum that starts at these bits reads as that float plus the products, which saves the
  // slow conversion.
  constexpr float kStart = 0x1.8p23F;
  const auto add = [&](float& sum, int high, int low, float scale, float offset) {
    sum = fmaf(fmaf(__int_as_float(high), 256, -257 * kStart) + __int_as_float(low), scale, sum);
    if constexpr (kOffsets) sum = fmaf(input_sum, offset, sum);
  };
  const int4 first = mma_int8(inputs, {rows.codes.x, rows.codes.y}, __float_as_int(kStart));
  const int4 second = mma_int8(inputs, {rows.codes.z, rows.codes.w}, __float_as_int(kStart));
  add(sums.x, first.x, first.z, rows.scales.x, rows.offsets.x);
  add(sums.y, first.y, first.w, rows.scales.y, rows.offsets.y);
  add(sums.z, second.x, second.z, rows.scales.z, rows.offsets.z);
  add(sums.w, second.y, second.w, rows.scales.w, rows.offsets.w);
}

template <bool kOffsets>
__device__ __forceinline__ void accumulate(const WarpWeights& weights, const Stage& stage,
                                           uint32_t tokens, Sums& sums) {
  const uint32_t lane = threadIdx.x % kWarpSize;
#pragma unroll 1
  for (uint32_t group = 0; group < kGroups; ++group) {
    const std::array rows{load_rows(weights, group, 0), load_rows(weights, group, kWarpRows / 2)};
    const auto load_inputs = [&](uint32_t i) {
      return load_matrices(&stage[i * kMmaTokens + lane % 8].groups[group][lane / 8]);
    };
    uint4 next = load_inputs(0);
    __syncwarp();  // or the compiler loads the scales last, and spills what waits for them
#pragma unroll
    for (uint32_t i = 0; i < kLaneTokens; ++i) {
      if (i % kSkippedTokens == 0 && i * kMmaTokens >= tokens) break;
      const uint4 inputs = next;
      if (i + 1 < kLaneTokens) next = load_inputs(i + 1);
      const float input_sum = stage[i * kMmaTokens + lane / 4].sums[0][group];
      add_products<kOffsets>(inputs, input_sum, rows[0], sums[i][0]);
      add_products<kOffsets>(inputs, input_sum, rows[1], sums[i][1]);
    }
  }
}

// Calls write(row of results, first of four rows, their results) for all that the lane has.
__device__ __forceinline__ void for_each_quad(const Task& tile, const float* token_units,
                                              const Sums& sums, const auto& write) {
  const uint32_t first_row =
      2 * Tiles::first_pair() + threadIdx.x / kWarpSize * kWarpRows + threadIdx.x % 4 * 4;
  const uint32_t first_token = threadIdx.x % kWarpSize / 4;
  const float2 factors{tile.sides[0].global_factor(), tile.sides[1].global_factor()};
  // All at once, since no load could pass a store.
  std::array<float, kLaneTokens> units;
#pragma unroll
  for (uint32_t i = 0; i < kLaneTokens; ++i) {
    units[i] =
        __ldca(token_units + tile.first_input + min(first_token + i * kMmaTokens, tile.inputs - 1));
  }
#pragma unroll
  for (uint32_t i = 0; i < kLaneTokens; ++i) {
    const uint32_t token = first_token + i * kMmaTokens;
    if (token >= tile.inputs) break;
    const float even = factors.x * units[i];
    const float odd = factors.y * units[i];
#pragma unroll
    for (uint32_t half = 0; half < 2; ++half) {
      const float4 quad = sums[i][half];
      write(tile.out + token * tile.out_stride, first_row + half * kWarpRows / 2,
            float4{quad.x * even, quad.y * odd, quad.z * even, quad.w * odd});
    }
  }
}

__device__ __forceinline__ void write_results(const Task& in_memory, const float* token_units,
                                              const Sums& sums) {
  const Task tile = in_memory;  // or each store would be followed by loads of its fields
  const size_t alignment = reinterpret_cast<uintptr_t>(tile.out) / sizeof(float) | tile.out_stride;
  if (tile.gated) {
    for_each_quad(tile, token_units, sums, [&](float* out, uint32_t row, float4 quad) {
      if (row / 2 < tile.rows) out[row / 2] = swiglu(quad.x, quad.y, tile.limit);
      if (row / 2 + 1 < tile.rows) out[row / 2 + 1] = swiglu(quad.z, quad.w, tile.limit);
    });
  } else if ((alignment | tile.rows) % 4 == 0) {
    for_each_quad(tile, token_units, sums, [&](float* out, uint32_t row, float4 quad) {
      if (row < tile.rows) *reinterpret_cast<float4*>(out + row) = quad;
    });
  } else {
    for_each_quad(tile, token_units, sums, [&](float* out, uint32_t row, float4 quad) {
      if (row < tile.rows) out[row] = quad.x;
      if (row + 1 < tile.rows) out[row + 1] = quad.y;
      if (row + 2 < tile.rows) out[row + 2] = quad.z;
      if (row + 3 < tile.rows) out[row + 3] = quad.w;
    });
  }
}

template <typename Run, bool kAligned>
__global__ void __launch_bounds__(kThreads, 2)
    multiply_int8_tile(Tiles tiles, const __grid_constant__ Operands operands) {
  follow_earlier_kernels();
  if (tiles.is_idle()) return;
  const Task& tile = tiles.own();
  Shared& shared = *shared_memory<Shared>();
  WarpWeights& weights = shared.weights[threadIdx.x / kWarpSize];
  const uint32_t tokens = tile.inputs;
  const uint4* inputs = reinterpret_cast<uint4*>(operands.slice(0, tile.first_input)) + threadIdx.x;
  const uint32_t steps = (operands.width - 1) / IntegerSlice::kValues + 1;
  request_tokens(inputs, tokens, shared.stages[0]);
  WeightLoader<Run, kAligned> loader(tile, operands.width);
  loader.load(0);

  Sums sums{};
  for (uint32_t step = 0; step < steps; ++step) {
    __syncwarp();
    loader.store(weights);
    wait_for_copies<0>();
    __syncthreads();
    loader.load(step + 1);
    inputs += size_t{operands.rows} * kSliceChunks;
    if (step + 1 < steps) request_tokens(inputs, tokens, shared.stages[(step + 1) % 2]);
    accumulate<kHasOffset<Run>>(weights, shared.stages[step % 2], tokens, sums);
  }
  write_results(tile, operands.units, sums);
}

TileKernel choose_kernel(Encoding encoding, bool aligned) {
  return visit_weight_encoding(encoding, [&]<typename Format>(Format) -> TileKernel {
    using Run = Decoder<Format>;
    if constexpr (Run::kOperand == Operand::kInt8) {
      return {aligned ? multiply_int8_tile<Run, true> : multiply_int8_tile<Run, false>, kThreads,
              sizeof(Shared)};
    } else {
      throw std::logic_error("multiply_int8_tiles: this encoding has no signed bytes");
    }
  });
}

}  // namespace

void multiply_int8_tiles(CudaDevice& device, Encoding encoding, const Inputs& inputs,
                         std::span<const Task> tasks, uint8_t* scratch) {
  const bool aligned =
      inputs.x.width % IntegerSlice::kValues == 0 && std::ranges::all_of(tasks, &Task::aligned);
  launch_tiles(device, choose_kernel(encoding, aligned), inputs, tasks,
               make_operands(device, inputs, Operand::kInt8, scratch));
}

}  // namespace spillway::cuda
