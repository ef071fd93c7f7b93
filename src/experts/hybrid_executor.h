#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "device/accelerator.h"
#include "experts/cpu_share.h"
#include "experts/fetch_pipeline.h"
#include "experts/miss_splitter.h"
#include "experts/prefetch_depth.h"
#include "experts/vram_cache.h"

namespace spillway {

// A GPU, which holds the activations of the routed layers from `first_layer` on.
struct GpuTier {
  Accelerator& device;
  size_t first_layer = 0;
  MissMode mode = MissMode::kAuto;
  std::vector<MissCosts> times;  // for each size class
  size_t max_rows = 256;         // of a batch
  // In seconds. The CPU is timed by it.
  std::function<double()> clock = [start = Stopwatch()] { return start.seconds(); };
};

// Runs the experts of a layer whose input is on a GPU: there, or on the CPU where the expert lies.
// It chooses between the two, and times them to choose better.
class HybridExecutor {
 public:
  struct Layer {
    size_t index = 0;
    Rows x;
    std::optional<Rows> sent_x;  // a copy that is already in RAM
    std::span<const Route> routes;
    std::span<ExpertRequest> requests;
    bool streaming = false;
    size_t copies_prefetched = 0;
  };

  // The RAM that it takes for its tables, and for the CPU's share of a batch.
  static uint64_t host_bytes(const ExpertCatalog& catalog);
  static uint64_t batch_bytes(MissMode mode, size_t max_rows, size_t hidden);

  // Each of the two results has a row for each route that its device computes at a time.
  HybridExecutor(const GpuTier& tier, Device& cpu, const ExpertCatalog& catalog,
                 const EvictionPolicy& policy, RamCache& ram, Rows gpu_results, Rows cpu_results);

  Accelerator& device() const { return device_; }
  VramCache& cache() { return cache_; }
  const VramCache& cache() const { return cache_; }

  // How many of a later layer's experts such a batch should copy before their routing is known.
  size_t prefetch_depth(size_t rows, size_t routes) const;

  // Chooses each request's path. Returns whether the CPU has any.
  bool begin(const Layer& layer);
  // Runs some of the requests that are ready and returns them. The GPU's results are added to
  // `sums`. Nothing means that all the open requests wait for the pipeline.
  std::span<ExpertRequest* const> run_some(FetchPipeline& pipeline, Rows sums);
  // Adds the CPU's results, once every request has been run.
  void finish(Rows sums);
  // The layer's last read ended this long after it was submitted.
  void observe_disk(double seconds);

 private:
  MissSplitter& splitter();
  bool link_keeps_up() const;
  bool split(bool has_input);
  bool rebalance(FetchPipeline& pipeline);
  void add_job(ExpertRequest& request, const ExpertWeights& weights, Rows results);
  void clear_jobs();
  bool run_on_gpu(FetchPipeline& pipeline, bool arrived, Rows sums);
  void run_on_cpu(FetchPipeline& pipeline);

  Accelerator& device_;
  const ExpertCatalog& catalog_;
  const EvictionPolicy& policy_;
  RamCache& ram_;
  size_t first_layer_;
  MissMode mode_;
  std::function<double()> clock_;
  VramCache cache_;
  CpuShare cpu_;
  Rows gpu_results_;
  Rows cpu_results_;
  std::vector<MissSplitter> splitters_;
  PrefetchDepth depth_;
  size_t layers_begun_ = 0;

  Layer layer_;
  Rows inbox_;  // the end of gpu_results_, for the CPU's sums; empty if it has no share
  Accelerator::Event inbox_free_;

  // Kept so that a batch allocates nothing.
  std::vector<ExpertRequest*> missing_;
  std::vector<MissSplitter::Miss> misses_;
  // What one device is given at a time.
  std::vector<ExpertRequest*> running_;
  std::vector<ExpertJob> jobs_;
  std::vector<Route> routes_;
  std::vector<const SlotTable::Slot*> slots_;
};

}  // namespace spillway
