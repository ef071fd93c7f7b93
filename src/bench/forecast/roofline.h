#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "engine/planning/calibration.h"
#include "engine/planning/setup.h"

// The speeds that bandwidth and arithmetic allow, from the fewest bytes that the work must move.
namespace spillway {

// Shares of the experts' uses.
struct MissShares {
  double vram = 0;  // of those in a GPU's layers, not found there
  double ram = 0;   // of all, read from disk
};

// What one generated token moves, in bytes.
struct Traffic {
  double vram = 0;
  double ram = 0;     // that the CPU must read
  double either = 0;  // in RAM, for the CPU or the link
  double disk = 0;
  double gpu_wait_seconds = 0;  // that a GPU and the host spend on each other, moving nothing
};

struct Limit {
  double tps = 0;
  std::string_view limited_by;
};

Traffic decode_traffic(const Setup& setup, const MissShares& misses, size_t context);

// With all the times added up; and with no waits, and all hidden behind the disk that can be.
Limit decode_estimate(const Traffic& traffic, const MachineRates& rates);
Limit decode_limit(const Traffic& traffic, const MachineRates& rates);

// For a prompt that uses each expert `uses` times, which is at most once in a chunk. The only
// arithmetic that counts is that of the weights.
Limit prefill_limit(const Setup& setup, const MachineRates& rates, size_t tokens, double uses,
                    const MissShares& misses);

}  // namespace spillway
