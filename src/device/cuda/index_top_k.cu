#include <algorithm>
#include <array>
#include <bit>

#include "base/arithmetic.h"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/index_scores.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/warp.cuh"

// Scores go to the scratch, for as many rows as fit. Then a block for each row finds the lowest
// score that is chosen, digit by digit, and lists the keys that reach it.
namespace spillway::cuda {
namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kKeysPerThread = 8;  // until a block is full
constexpr int kDigitBits = 11;
constexpr unsigned kDigits = 1U << kDigitBits;
static_assert(kMaxEntries * sizeof(float) <= CudaDevice::kScratchBytes);

// Every key above `rank` is chosen, and the first `ties` that equal it.
struct Cutoff {
  uint32_t rank;
  unsigned ties;
};

struct Shared {
  std::array<unsigned, kDigits> counts;
  std::array<unsigned, kMaxThreads / kWarpSize> warp_totals;
  Cutoff cutoff;
};

// A whole number in the order of the scores, in which the two zeros are one.
__device__ uint32_t rank_of(const float* score) {
  const uint32_t bits = __float_as_uint(__ldca(score));
  return bits >> 31 != 0 ? 0 - bits : bits | 1U << 31;
}

// The sum of the earlier threads' values. The whole block must call it.
__device__ unsigned sum_before(unsigned value, Shared& shared) {
  const unsigned lane = threadIdx.x % kWarpSize;
  unsigned sum = value;
#pragma unroll
  for (unsigned gap = 1; gap < kWarpSize; gap *= 2) {
    const unsigned earlier = __shfl_up_sync(kAllLanes, sum, gap);
    if (lane >= gap) sum += earlier;
  }
  if (lane == kWarpSize - 1) shared.warp_totals[threadIdx.x / kWarpSize] = sum;
  __syncthreads();
  for (unsigned warp = 0; warp < threadIdx.x / kWarpSize; ++warp) sum += shared.warp_totals[warp];
  __syncthreads();
  return sum - value;
}

__device__ Cutoff find_cutoff(const float* scores, unsigned keys, unsigned wanted, Shared& shared) {
  // Each thread has a run of digits, the first thread the highest.
  const unsigned run = kDigits / blockDim.x;
  const unsigned lowest = kDigits - (threadIdx.x + 1) * run;
  Cutoff cutoff{0, wanted};  // in the digits so far
  for (int shift = 2 * kDigitBits; shift >= 0; shift -= kDigitBits) {
    for (unsigned i = 0; i < run; ++i) shared.counts[lowest + i] = 0;
    __syncthreads();
#pragma unroll 8
    for (unsigned key = threadIdx.x; key < keys; key += blockDim.x) {
      const uint32_t digits = rank_of(scores + key) >> shift;
      if (digits / kDigits == cutoff.rank) atomicAdd(&shared.counts[digits % kDigits], 1U);
    }
    __syncthreads();

    unsigned own = 0;
    for (unsigned i = 0; i < run; ++i) own += shared.counts[lowest + i];
    unsigned above = sum_before(own, shared);
    if (above < cutoff.ties && above + own >= cutoff.ties) {
      unsigned digit = lowest + run - 1;
      for (; above + shared.counts[digit] < cutoff.ties; --digit) above += shared.counts[digit];
      shared.cutoff = {cutoff.rank * kDigits + digit, cutoff.ties - above};
    }
    __syncthreads();
    cutoff = shared.cutoff;
  }
  return cutoff;
}

// Each warp has a run of keys. It counts them first, so that the later warps know where to write.
__device__ void list_keys(const float* scores, unsigned keys, Cutoff cutoff, float* list,
                          Shared& shared) {
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned rounds = (keys + blockDim.x - 1) / blockDim.x;
  const unsigned first = (threadIdx.x - lane) * rounds;
  const unsigned end = min(first + rounds * kWarpSize, keys);
  unsigned above = 0;
  unsigned ties = 0;
#pragma unroll 8
  for (unsigned key = first + lane; key < end; key += kWarpSize) {
    const uint32_t rank = rank_of(scores + key);
    above += rank > cutoff.rank ? 1 : 0;
    ties += rank == cutoff.rank ? 1 : 0;
  }
  above = __shfl_sync(kAllLanes, sum_before(above, shared), 0);
  ties = __shfl_sync(kAllLanes, sum_before(ties, shared), 0);

  const unsigned earlier_lanes = (1U << lane) - 1;
#pragma unroll 4
  for (unsigned start = first; start < end; start += kWarpSize) {
    const unsigned key = start + lane;
    const uint32_t rank = rank_of(scores + min(key, end - 1));
    const bool wins = key < end && rank > cutoff.rank;
    const bool tied = key < end && rank == cutoff.rank;
    const unsigned winners = __ballot_sync(kAllLanes, wins);
    const unsigned equals = __ballot_sync(kAllLanes, tied);
    const unsigned earlier_ties = ties + __popc(equals & earlier_lanes);
    if (wins || (tied && earlier_ties < cutoff.ties)) {
      list[above + __popc(winners & earlier_lanes) + min(earlier_ties, cutoff.ties)] =
          static_cast<float>(key);
    }
    above += __popc(winners);
    ties += __popc(equals);
  }
}

// The number of threads is a power of two.
__global__ void __launch_bounds__(kMaxThreads)
    select_highest(Rows scores, unsigned position, unsigned tokens_per_entry, Rows chosen) {
  follow_earlier_kernels();
  Shared& shared = *shared_memory<Shared>();
  const float* row = scores.row(blockIdx.x);
  const unsigned keys = (position + blockIdx.x + 1) / tokens_per_entry;
  list_keys(row, keys, find_cutoff(row, keys, chosen.width, shared), chosen.row(blockIdx.x),
            shared);
}

}  // namespace

void CudaDevice::index_top_k(Rows queries, Rows head_weights, const LatentKvTable& keys,
                             size_t position, Rows chosen) {
  require(head_weights.width <= kMaxLatentHeads, "index_top_k: too many heads");
  const size_t first_to_choose = (chosen.width + 1) * keys.tokens_per_entry - 1;
  for (size_t first = std::max(first_to_choose, position) - position; first < queries.count;) {
    const size_t most = keys.visible(position + queries.count - 1);
    require(most <= kMaxEntries, "index_top_k: too many keys");
    const size_t rows = std::min(kScratchBytes / sizeof(float) / most, queries.count - first);
    const Rows scores = Rows::dense(reinterpret_cast<float*>(scratch()), rows,
                                    keys.visible(position + first + rows - 1));
    index_scores(*this, queries.slice(first, rows), head_weights.slice(first, rows), keys, scores);
    const unsigned threads =
        std::clamp<size_t>(std::bit_ceil(scores.width / kKeysPerThread), kWarpSize, kMaxThreads);
    launch(select_highest, {dim3(rows), threads, sizeof(Shared)}, scores, position + first,
           keys.tokens_per_entry, chosen.slice(first, rows));
    first += rows;
  }
}

}  // namespace spillway::cuda
