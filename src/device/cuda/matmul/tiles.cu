#include <array>
#include <type_traits>

#include "device/cuda/activations.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/matmul/decoders.cuh"
#include "device/cuda/matmul/kernels.cuh"
#include "device/cuda/matmul/tile_list.cuh"
#include "device/cuda/warp.cuh"

// A block multiplies 128 rows of a matrix by up to 128 tokens. A sum may take its columns in any
// order, so a thread's runs become its part of the mma's first operand as they are: weights go from
// memory to registers and are decoded once. Only the tokens pass through shared memory.
namespace spillway::cuda {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kRowLanes = 4;  // which hold neighbouring runs of one pair of rows
constexpr unsigned kWarpPairs = kWarpSize / kRowLanes;
static_assert(kTilePairs == kThreads / kRowLanes);
constexpr unsigned kGroupTokens = 8;  // of one mma
constexpr unsigned kGroups = kTileTokens / kGroupTokens;

// A step takes 16 values of each lane's run, which are two chunks of each token.
constexpr unsigned kStepValues = 16;
constexpr unsigned kStepQuads = kStepValues / 4;
constexpr unsigned kStepChunks = 2 * kRowLanes;
constexpr unsigned kStageChunks = kTileTokens * kStepChunks;
constexpr unsigned kStages = 3;

using Sums = std::array<float4, kGroups>;
using Fragments = std::array<uint4, kStepQuads>;

// Odd tokens have their chunks swapped, so that eight lanes read from different banks.
__device__ uint32_t place_of(uint32_t token, uint32_t chunk) {
  return token * kStepChunks + (chunk ^ token % 2);
}

// Brings a tile's tokens to shared memory, some steps ahead of their use. The places of absent
// tokens are left as they are, and reach only sums that are dropped.
template <unsigned kRun>
class TokenPipeline {
 public:
  static constexpr unsigned kRunSteps = kRun / kStepValues;
  static_assert(Operands::kPadding % (size_t{kRowLanes} * kRun) == 0);

  __device__ TokenPipeline(const Operands& operands, const Task& tile, uint32_t steps)
      : operands_(operands), steps_(steps) {
    const uint32_t token = threadIdx.x / kStepChunks;
    const uint32_t chunk = threadIdx.x % kStepChunks;
    from_ = (tile.first_input + token) * operands.row_chunks + chunk / 2 * kRunChunks + chunk % 2;
    to_ = place_of(token, chunk);
    copies_ = (tile.inputs + kTokensAtOnce - 1 - token) / kTokensAtOnce;
#pragma unroll
    for (uint32_t step = 0; step < kStages - 1; ++step) request(step);
  }

  // The whole block calls this for each step in turn, when it has done with the one before.
  __device__ const uint4* await(uint32_t step) const {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    request(step + kStages - 1);
    return stage(step);
  }

 private:
  static constexpr unsigned kRunChunks = 2 * kRunSteps;
  static constexpr unsigned kTokensAtOnce = kThreads / kStepChunks;

  __device__ static uint4* stage(uint32_t step) {
    const uint32_t first = step % kStages * kStageChunks;
    return shared_memory<uint4>() + first;
  }

  __device__ void request(uint32_t step) const {
    uint32_t from = from_ + step / kRunSteps * kRowLanes * kRunChunks + step % kRunSteps * 2;
    uint4* to = stage(step) + to_;
    const uint32_t copies = step < steps_ ? copies_ : 0;
#pragma unroll
    for (uint32_t i = 0; i < kTileTokens / kTokensAtOnce; ++i) {
      if (i < copies) copy_async(to + size_t{i} * kThreads, operands_.chunks + from, true);
      from += kTokensAtOnce * operands_.row_chunks;
    }
    commit_copies();
  }

  const Operands& operands_;
  uint32_t steps_;
  // A thread copies one chunk of every kTokensAtOnce-th token.
  uint32_t from_;
  uint32_t to_;
  uint32_t copies_;
};

template <typename Run>
__device__ uint2 operands_of(const Run& run, size_t quad, float gain) {
  if constexpr (requires { run.operands(quad); }) {
    return run.operands(quad);
  } else {
    const auto pack = [&](float first, float second) {
      return Run::kOperand == Operand::kBf16 ? pack_bf16(first * gain, second * gain)
                                             : pack_f16(first * gain, second * gain);
    };
    const float4 values = run.quad(quad);
    return {pack(values.x, values.y), pack(values.z, values.w)};
  }
}

template <Operand kOperand>
__device__ __forceinline__ void accumulate(const Fragments& weights, const uint4* stage,
                                           uint32_t tokens, Sums& sums) {
  constexpr auto kMma = kOperand == Operand::kBf16 ? mma_bf16 : mma_f16;
  const uint32_t lane = threadIdx.x % kWarpSize;
  // Two groups at a time, so that an mma does not wait for the one before.
#pragma unroll
  for (uint32_t group = 0; group < kGroups; group += 2) {
    if (group * kGroupTokens >= tokens) break;
#pragma unroll
    for (uint32_t half = 0; half < 2; ++half) {
      const uint4* chunks = stage + place_of(lane / kRowLanes, lane % kRowLanes * 2 + half);
      const uint4 first = chunks[size_t{group} * kGroupTokens * kStepChunks];
      const uint4 second = chunks[size_t{group + 1} * kGroupTokens * kStepChunks];
      kMma(sums[group], weights[size_t{2} * half], {first.x, first.y});
      kMma(sums[group + 1], weights[size_t{2} * half], {second.x, second.y});
      kMma(sums[group], weights[2 * half + 1], {first.z, first.w});
      kMma(sums[group + 1], weights[2 * half + 1], {second.z, second.w});
    }
  }
}

// The thread's pair, which may lie past the end. A warp's rows are neighbours on each side.
__device__ Words<2> own_rows(const Task& tile) {
  const uint32_t pair = Tiles::first_pair() + threadIdx.x / kRowLanes;
  if (tile.gated) return {pair, pair};
  const uint32_t first = pair + pair / kWarpPairs * kWarpPairs;
  return {first, first + kWarpPairs};
}

__device__ __forceinline__ void write_results(const Task& in_memory, const float* token_units,
                                              float2 row_units, const Sums& sums) {
  const Task tile = in_memory;  // or each store would be followed by loads of its fields
  const Words<2> rows = own_rows(tile);
  if (rows[0] >= tile.rows) return;
  const auto write = [&](uint32_t token, float first, float second) {
    if (token >= tile.inputs) return;
    const float unit = __ldca(token_units + tile.first_input + token);
    first = first * row_units.x * unit;
    second = second * row_units.y * unit;
    float* out = tile.out + token * tile.out_stride;
    out[rows[0]] = tile.gated ? swiglu(first, second, tile.limit) : first;
    if (!tile.gated && rows[1] < tile.rows) out[rows[1]] = second;
  };
#pragma unroll
  for (uint32_t group = 0; group < kGroups; ++group) {
    const uint32_t token = group * kGroupTokens + threadIdx.x % kRowLanes * 2;
    write(token, sums[group].x, sums[group].z);
    write(token + 1, sums[group].y, sums[group].w);
  }
}

template <typename Run, typename... Formats>
constexpr bool kDecodesOneOf = (std::is_same_v<Run, Decoder<Formats>> || ...);

// Two blocks share a multiprocessor, unless that leaves too few registers to hold and decode runs.
template <typename Run>
constexpr unsigned kResidentBlocks =
    sizeof(Run) > 32 || kDecodesOneOf<Run, formats::Iq2Xxs, formats::Iq2S, formats::Iq3Xxs,
                                      formats::Int4, formats::Tq20>
        ? 1
        : 2;

template <typename Run>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<Run>)
    multiply_tile(Tiles tiles, const __grid_constant__ Operands operands) {
  follow_earlier_kernels();
  if (tiles.is_idle()) return;
  const Task& tile = tiles.own();
  constexpr unsigned kRunSteps = TokenPipeline<Run::kRun>::kRunSteps;
  const uint32_t last_run = (operands.width - 1) / Run::kRun;
  const uint32_t rounds = last_run / kRowLanes + 1;
  const TokenPipeline<Run::kRun> pipeline(operands, tile, rounds * kRunSteps);

  Words<2> rows = own_rows(tile);
  rows = {tile.first_row + min(rows[0], tile.rows - 1),
          tile.first_row + min(rows[1], tile.rows - 1)};
  std::array<Run, 2> runs;
  const auto load = [&](uint32_t round) {
    load_runs(tile, rows, min(round * kRowLanes + threadIdx.x % kRowLanes, last_run), runs);
  };
  load(0);
  const float2 units{Run::unit(tile.sides[0], rows[0]), Run::unit(tile.sides[1], rows[1])};
  const float2 gains{1 / units.x, 1 / units.y};

  const uint32_t tokens = tile.inputs;
  Sums sums{};
  for (uint32_t round = 0; round < rounds; ++round) {
#pragma unroll
    for (uint32_t step = 0; step < kRunSteps; ++step) {
      Fragments weights;
#pragma unroll
      for (uint32_t i = 0; i < kStepQuads; ++i) {
        const uint2 first = operands_of(runs[0], step * kStepQuads + i, gains.x);
        const uint2 second = operands_of(runs[1], step * kStepQuads + i, gains.y);
        weights[i] = {first.x, second.x, first.y, second.y};
      }
      if (step == kRunSteps - 1) load(round + 1);
      accumulate<Run::kOperand>(weights, pipeline.await(round * kRunSteps + step), tokens, sums);
    }
  }
  write_results(tile, operands.units,
                {units.x * tile.sides[0].global_factor(), units.y * tile.sides[1].global_factor()},
                sums);
}

struct Kernel {
  void (*function)(Tiles, Operands);
  Operand operand;
};

Kernel choose_kernel(Encoding encoding) {
  return visit_weight_encoding(encoding, []<typename Format>(Format) -> Kernel {
    using Run = Decoder<Format>;
    if constexpr (Run::kOperand == Operand::kF32 || Run::kOperand == Operand::kInt8) {
      throw std::logic_error("multiply_tiles: this encoding's operand does not have 16 bits");
    } else {
      return {multiply_tile<Run>, Run::kOperand};
    }
  });
}

}  // namespace

void multiply_tiles(CudaDevice& device, Encoding encoding, const Inputs& inputs,
                    std::span<const Task> tasks, uint8_t* scratch) {
  const Kernel kernel = choose_kernel(encoding);
  launch_tiles(device, {kernel.function, kThreads, sizeof(uint4) * kStages * kStageChunks}, inputs,
               tasks, make_operands(device, inputs, kernel.operand, scratch));
}

}  // namespace spillway::cuda
