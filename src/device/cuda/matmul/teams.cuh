#pragma once

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "device/cuda/cuda_device.cuh"

// In a product in F32, a team of threads shares a few rows of a matrix, and each takes one run of
// them at a time. Teams are small where rows are short or plentiful, and up to a block where they
// are long and few.
namespace spillway::cuda::floats {

inline constexpr unsigned kTeamPairs = 2;
inline constexpr unsigned kTeamRows = 2 * kTeamPairs;
inline constexpr unsigned kShortestRun = 16;
inline constexpr unsigned kLongestRun = 32;

// A team's lanes share out its sums.
constexpr unsigned smallest_team(unsigned tokens) { return std::max(8U, tokens * kTeamRows); }

// A run of each token, and a spare quad that keeps neighbouring threads in different banks.
constexpr unsigned run_quads(unsigned run, unsigned tokens) { return tokens * run / 4 + 1; }

// How the blocks of one launch are made up.
struct Teams {
  static constexpr unsigned kMostThreads = 256;
  static constexpr unsigned kResidentBlocks = 2;

  uint32_t threads;
  uint32_t team_bits;
  uint32_t chunk_values;  // of each token, in shared memory at once
  bool prefetches;

  // The largest teams with which the GPU still holds all blocks at once. `pairs` counts the rows of
  // every pass over a matrix, `width` is the greatest, and `run` is the decoders' least.
  static Teams choose(const CudaDevice& device, unsigned tokens, size_t pairs, size_t width,
                      size_t run, size_t pair_bytes) {
    constexpr size_t kChunkValues = 8192;
    const size_t resident = device.multiprocessors() * kResidentBlocks * kMostThreads;
    const size_t teams = ceil_div(pairs, kTeamPairs);
    const size_t chunk = kChunkValues / tokens;
    const size_t largest = std::min<size_t>(kMostThreads, chunk / kLongestRun);
    size_t team = std::max(smallest_team(tokens), width > 1024 ? 16U : 0U);
    while (team < largest && team * run < width && 2 * team * teams <= resident) team *= 2;
    // Small blocks spread more evenly, but each copies the inputs.
    const bool small = tokens == 1 && team < 64 && teams * team <= 2 * resident;
    // Weights that overflowed the cache before their turn would be read twice.
    const size_t in_flight = std::min(teams, resident / team) * kTeamPairs * pair_bytes;
    return {small ? kMostThreads / 2 : kMostThreads, static_cast<uint32_t>(std::countr_zero(team)),
            static_cast<uint32_t>(chunk), in_flight <= device.cache_bytes() * 3 / 5};
  }

  constexpr uint32_t block_pairs() const { return threads * kTeamPairs >> team_bits; }
  size_t input_bytes(unsigned tokens, size_t width) const {
    const size_t values = std::min<size_t>(round_up(width, kLongestRun), chunk_values);
    return values / kShortestRun * run_quads(kShortestRun, tokens) * sizeof(float4);
  }
};

}  // namespace spillway::cuda::floats
