#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/mapping.h"
#include "device/accelerator.h"
#include "experts/fetch_pipeline.h"
#include "experts/miss_splitter.h"
#include "experts/vram_cache.h"

namespace spillway {

// A GPU, which holds the activations of the routed layers from `first_layer` on.
struct GpuTier {
  Accelerator& device;
  size_t first_layer = 0;
  MissMode mode = MissMode::kAuto;
  std::vector<MissCosts> times;  // for each size class
};

// The two ways to compute an expert whose input is on a GPU: there, or on the CPU where the expert
// lies. It chooses between them, and times them to choose better.
class HybridExecutor {
 public:
  // A longer batch keeps the GPU busier than PCIe, and leaves the CPU out.
  static constexpr size_t kMaxHybridRows = 128;

  static uint64_t host_bytes(const ExpertCatalog& catalog);

  HybridExecutor(const GpuTier& tier, Device& cpu, const ExpertCatalog& catalog,
                 const EvictionPolicy& policy, RamCache& ram);

  Accelerator& device() const { return device_; }
  VramCache& cache() { return cache_; }
  const VramCache& cache() const { return cache_; }

  // Moves some of a layer's requests to the CPU's path. Returns whether it moved any.
  bool split(std::span<ExpertRequest> requests);
  // Starts copying the layer's input from the GPU to the host.
  void retrieve(Rows x);
  // Takes a copy of that input that the GPU has already sent.
  void adopt(Rows sent_x);
  // Runs jobs[i] for requests[i]. `x` and the jobs' results are on the GPU, and `host_results` has
  // a row for each of their routes.
  void run(Rows x, std::span<ExpertRequest* const> requests, std::span<const ExpertJob> jobs,
           Rows host_results);
  // The layer's last read ended this long after it was submitted.
  void observe_disk(std::span<const ExpertRequest> requests, double seconds);

 private:
  MissSplitter& splitter_of(const ExpertRequest& request);
  void queue_on_gpu(Rows x, std::span<ExpertRequest* const> requests,
                    std::span<const ExpertJob> jobs, bool arrived);
  void run_on_cpu(Rows x, std::span<ExpertRequest* const> requests, std::span<const ExpertJob> jobs,
                  Rows host_results);

  Accelerator& device_;
  Device& cpu_;
  const ExpertCatalog& catalog_;
  const EvictionPolicy& policy_;
  VramCache cache_;
  std::vector<MissSplitter> splitters_;
  Mapping host_x_;
  std::unique_ptr<Pin> host_x_pin_;
  Rows cpu_x_;  // whole after `retrieved_`
  Accelerator::Event retrieved_;

  // Kept so that a batch allocates nothing.
  std::vector<ExpertRequest*> missing_;
  std::vector<MissSplitter::Miss> misses_;
  std::vector<ExpertJob> jobs_;
  std::vector<const SlotTable::Slot*> slots_;
};

}  // namespace spillway
