#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <exception>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "device/cuda/launch.h"
#include "device/cuda/owned.h"

namespace spillway::cuda {

// Queues kernels on a stream. A launch takes the host longer than most of a decode step's kernels
// take the GPU, and most launches are exactly those of the step before. So those that have been
// seen are held back, and a run of them that keeps coming goes out as one graph.
class Launcher {
 public:
  Launcher(int gpu, cudaStream_t stream);

  void launch(void* kernel, const Grid& grid, bool early, Launch::Arguments arguments);
  // Must come before anything else is done with the stream, or with memory that its kernels use.
  void flush();
  // The same for a destructor, on any thread. If it fails, the next call of another throws.
  void flush_quietly() noexcept;
  uint64_t launches() const { return launch_count_; }

 private:
  struct Sighting {
    uint64_t hash = 0;
    uint32_t count = 0;
  };

  struct Replay {
    Owned<cudaGraphExec_t> graph;
    size_t launches = 0;
    uint64_t last_use = 0;
  };

  uint32_t count_sighting(uint64_t hash);
  void send_held();
  bool replay(uint64_t hash, std::span<Launch> run);
  void record(uint64_t hash, std::span<Launch> run);

  int gpu_;
  cudaStream_t stream_;
  std::mutex mutex_;
  uint64_t launch_count_ = 0;
  std::vector<Sighting> sightings_;
  std::vector<Launch> launches_;
  size_t held_ = 0;
  uint64_t held_hash_ = 0;
  std::unordered_map<uint64_t, Replay> replays_;
  size_t recorded_launches_ = 0;
  uint64_t uses_ = 0;
  std::exception_ptr failure_;
};

}  // namespace spillway::cuda
