#include "device/cuda/index_scores.cuh"

#include <algorithm>
#include <array>

#include "device/cuda/instructions.cuh"
#include "device/cuda/latent_kv_pages.cuh"
#include "device/cuda/warp.cuh"

// On tensor cores, a block keeps the queries of a few tokens in shared memory, and each warp passes
// keys of its own through its registers. A sum may take its columns in any order, so a lane's 16
// bytes of a key become its part of two operands as they are.
namespace spillway::cuda {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kBlocksPerMultiprocessor = 4;
constexpr unsigned kMaxTensorWidth = 128;
constexpr unsigned kRowLanes = 4;    // which share a key or a head
constexpr unsigned kGroupHeads = 8;  // of one mma
constexpr unsigned kBlockGroups = 32;
constexpr unsigned kLaneChunks = kMaxTensorWidth / 8 / kRowLanes;
constexpr unsigned kLaneKeys = kRowLanes;
static_assert(kMaxLatentHeads <= size_t{kBlockGroups} * kGroupHeads);

struct Scoring {
  LatentKvPages keys;
  Rows queries;
  Rows head_weights;
  Rows scores;
};

// Heads and columns that do not exist are zeros.
struct HeadGroup {
  std::array<std::array<uint4, kWarpSize>, kLaneChunks> chunks;
  std::array<float2, kRowLanes> weights;
};

using LaneKeys = std::array<std::array<uint4, kLaneChunks>, kLaneKeys>;

__device__ unsigned first_column(unsigned chunk) {
  return (chunk * kRowLanes + threadIdx.x % kRowLanes) * 8;
}

__device__ void load_group(const Scoring& call, unsigned token, unsigned first_head,
                           HeadGroup& to) {
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned head = first_head + lane / kRowLanes;
#pragma unroll
  for (unsigned chunk = 0; chunk < kLaneChunks; ++chunk) {
    uint4 pairs{};
    if (head < call.head_weights.width && first_column(chunk) < call.keys.width()) {
      const float* x =
          call.queries.row(token) + size_t{head} * call.keys.width() + first_column(chunk);
      pairs = {pack_f16(x[0], x[1]), pack_f16(x[2], x[3]), pack_f16(x[4], x[5]),
               pack_f16(x[6], x[7])};
    }
    to.chunks[chunk][lane] = pairs;
  }
  const auto weight = [&](unsigned i) {
    return i < call.head_weights.width ? call.head_weights.row(token)[i] : 0;
  };
  if (lane < kRowLanes)
    to.weights[lane] = {weight(first_head + 2 * lane), weight(first_head + 2 * lane + 1)};
}

// A lane has parts of `first` and every eighth key after it. The last key stands in for later ones,
// which may hold NaNs or have no page.
__device__ LaneKeys load_keys(const Scoring& call, unsigned first) {
  LaneKeys keys{};
#pragma unroll
  for (unsigned i = 0; i < kLaneKeys; ++i) {
    const auto* key =
        call.keys.at<uint16_t>(min(first + 8 * i, static_cast<unsigned>(call.scores.width) - 1));
#pragma unroll
    for (unsigned chunk = 0; chunk < kLaneChunks; ++chunk) {
      if (first_column(chunk) >= call.keys.width()) continue;
      keys[i][chunk] = __ldca(reinterpret_cast<const uint4*>(key + first_column(chunk)));
    }
  }
  return keys;
}

// Each lane adds two of the heads to the scores of its keys.
__device__ __forceinline__ void add_group(const HeadGroup& group, const LaneKeys& keys,
                                          std::array<float, kLaneKeys>& scores) {
  std::array<float4, kLaneKeys / 2> dots{};
#pragma unroll
  for (unsigned chunk = 0; chunk < kLaneChunks; ++chunk) {
    const uint4 query = group.chunks[chunk][threadIdx.x % kWarpSize];
#pragma unroll
    for (unsigned i = 0; i < kLaneKeys; i += 2) {
      const uint4 upper = keys[i][chunk];
      const uint4 lower = keys[i + 1][chunk];
      mma_f16(dots[i / 2], {upper.x, lower.x, upper.y, lower.y}, {query.x, query.y});
      mma_f16(dots[i / 2], {upper.z, lower.z, upper.w, lower.w}, {query.z, query.w});
    }
  }
  const float2 weights = group.weights[threadIdx.x % kRowLanes];
#pragma unroll
  for (unsigned i = 0; i < kLaneKeys; i += 2) {
    const float4 four = dots[i / 2];
    scores[i] += weights.x * fmaxf(four.x, 0) + weights.y * fmaxf(four.y, 0);
    scores[i + 1] += weights.x * fmaxf(four.z, 0) + weights.y * fmaxf(four.w, 0);
  }
}

// Blocks of the same x have the same tokens, and take turns with the keys.
__global__ void __launch_bounds__(kThreads)
    score_on_tensor_cores(const __grid_constant__ Scoring call, unsigned token_groups,
                          unsigned block_tokens) {
  follow_earlier_kernels();
  auto* groups = shared_memory<HeadGroup>();
  const unsigned first_token = blockIdx.x * block_tokens;
  const unsigned tokens = min(block_tokens, static_cast<unsigned>(call.scores.count) - first_token);
  const unsigned lane = threadIdx.x % kWarpSize;
  for (unsigned i = threadIdx.x / kWarpSize; i < tokens * token_groups; i += kThreads / kWarpSize) {
    load_group(call, first_token + i / token_groups, i % token_groups * kGroupHeads, groups[i]);
  }
  __syncthreads();

  for (unsigned first = blockIdx.y * kThreads + threadIdx.x - lane; first < call.scores.width;
       first += gridDim.y * kThreads) {
    const LaneKeys keys = load_keys(call, first + lane / kRowLanes);
    for (unsigned token = 0; token < tokens; ++token) {
      std::array<float, kLaneKeys> scores{};
      for (unsigned i = 0; i < token_groups; ++i)
        add_group(groups[token * token_groups + i], keys, scores);
      float own = 0;
#pragma unroll
      for (unsigned i = 0; i < kLaneKeys; ++i) {
        const float score = warp_sum<kRowLanes>(scores[i]);
        if (lane % kRowLanes == i) own = score;
      }
      const unsigned key = first + lane / kRowLanes + lane % kRowLanes * 8;
      if (key < call.scores.width) call.scores.row(first_token + token)[key] = own;
    }
  }
}

// In F32 arithmetic, for any table. A thread for each key of token x.
template <typename Value>
__global__ void __launch_bounds__(kThreads) score_plainly(const __grid_constant__ Scoring call) {
  follow_earlier_kernels();
  const unsigned index = blockIdx.y * kThreads + threadIdx.x;
  if (index >= call.scores.width) return;
  const auto* key = call.keys.at<Value>(index);
  const float* query = call.queries.row(blockIdx.x);
  float score = 0;
  for (unsigned head = 0; head < call.head_weights.width; ++head, query += call.keys.width()) {
    float dot = 0;
    for (unsigned i = 0; i < call.keys.width(); ++i) dot += query[i] * load_value(key + i);
    score += call.head_weights.row(blockIdx.x)[head] * fmaxf(dot, 0);
  }
  call.scores.row(blockIdx.x)[index] = score;
}

}  // namespace

void index_scores(CudaDevice& device, Rows queries, Rows head_weights, const LatentKvTable& keys,
                  Rows scores) {
  const Scoring call{{device, keys, 0, scores.width}, queries, head_weights, scores};
  const size_t key_blocks = ceil_div(scores.width, kThreads);
  if (device.reference() || keys.width > kMaxTensorWidth || !has_aligned_entries(keys)) {
    device.launch(device.reference() ? score_plainly<float> : score_plainly<uint16_t>,
                  {dim3(scores.count, key_blocks), kThreads}, call);
    return;
  }
  const size_t token_groups = ceil_div(head_weights.width, kGroupHeads);
  const size_t block_tokens = std::min(kBlockGroups / token_groups, scores.count);
  const size_t token_blocks = ceil_div(scores.count, block_tokens);
  const size_t enough = ceil_div(kBlocksPerMultiprocessor * device.multiprocessors(), token_blocks);
  device.launch(score_on_tensor_cores,
                {dim3(token_blocks, std::min(key_blocks, enough)), kThreads,
                 block_tokens * token_groups * sizeof(HeadGroup)},
                call, token_groups, block_tokens);
}

}  // namespace spillway::cuda
