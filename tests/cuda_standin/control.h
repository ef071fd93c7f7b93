#pragma once

#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/byte_size.h"

// A stand-in for CUDA, on which the kernels' own sources run on the host. It is there to find
// mistakes, and its clock says nothing about a GPU's speed. What CUDA answers with an error, it
// does too. What CUDA leaves undefined gives wrong data, or ends the process with a message.
namespace spillway::standin {

// They start from the environment, as in CUDA_STANDIN="memory=64M,seed=3,refuse_pinning=1".
struct Settings {
  uint64_t memory = 4 * kGiB;
  uint64_t taken_by_others = 0;
  // As under Windows' driver model, CUDA counts this much more as free than NVML does, and
  // cudaMalloc succeeds where there is no room.
  int64_t overstated = 0;
  bool spills = false;
  bool has_nvml = true;
  uint32_t seed = 1;        // of the order in which streams, blocks, warps and lanes run
  double link_rate = 16e9;  // bytes a second, on the virtual clock
  bool refuse_pinning = false;
  uint64_t pin_limit = UINT64_MAX;  // bytes in all, as on WSL2
  size_t failing_allocations = 0;   // the next so many calls of cudaMalloc fail
  bool wrong_kernels = false;       // kernels are skipped
  int cards = 1;                    // the last has the most memory, and only it can be used
  int driver_version = 13000;       // 0 for no driver
  int compute_capability = 90;
  int multiprocessors = 8;
  size_t small_unit = 512;   // what allocations under 1 MiB are rounded to, while any of them lives
  bool varied_uuid = false;  // or zeros, by which a stored machine.json knows the stand-in
};

struct Counters {
  uint64_t allocated = 0;  // bytes, in CUDA's units of allocation
  uint64_t peak_allocated = 0;
  uint64_t allocations = 0;  // calls of cudaMalloc that took memory
  uint64_t frees = 0;
  uint64_t spills = 0;  // allocations for which there was no room
  uint64_t pinned = 0;
  uint64_t pins_by_this_thread = 0;  // calls of cudaHostRegister
  uint64_t host_functions = 0;       // that have run
  uint64_t launches = 0;             // of a kernel or of a whole graph
  uint64_t early_starts = 0;
  uint64_t copies_to_device = 0;
  uint64_t bytes_to_device = 0;
};

inline uint64_t free_memory(const Settings& settings, const Counters& counters) {
  return minus(settings.memory, settings.taken_by_others + counters.allocated);
}

// All of these may be called at any time, on any thread.
Settings settings();
void configure(const Settings& settings);
Counters counters();
void reset_peak();

// Puts settings in force for a scope.
class ScopedSettings {
 public:
  explicit ScopedSettings(const Settings& settings) { configure(settings); }
  ScopedSettings(const ScopedSettings&) = delete;
  ScopedSettings& operator=(const ScopedSettings&) = delete;
  ~ScopedSettings() { configure(before_); }

 private:
  Settings before_ = settings();
};

}  // namespace spillway::standin
