#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/stopwatch.h"
#include "device/device.h"
#include "experts/catalog.h"
#include "experts/expert_map.h"
#include "experts/expert_stats.h"
#include "experts/fetch_pipeline.h"
#include "experts/gpu_routing.h"
#include "experts/hybrid_executor.h"
#include "experts/phase.h"
#include "experts/prefetcher.h"
#include "experts/ram_cache.h"
#include "experts/route_sorter.h"
#include "experts/usage.h"
#include "experts/use_recorder.h"

namespace spillway {

// Runs a model's routed experts, wherever they are. Each expert that a layer needs is read at most
// once, and those at hand are computed while the others arrive.
//
// In the CPU's layers, a row's results are added in the order of the experts' numbers, whatever the
// order of arrival. To bound what must be kept until then, the routes are sorted by expert and
// taken in waves. A GPU's layers go to HybridExecutor.
class ExpertPool {
 public:
  using OnRoutes = std::function<void(size_t layer, std::span<const Route> routes)>;

  // What it takes on each device, besides the caches.
  static uint64_t results_bytes(const ExpertCatalog& catalog, const DeviceTraits& device);

  // `gpu` may be null. Its cache starts as small as it can be.
  ExpertPool(Device& cpu, const ExpertCatalog& catalog, Usage usage, ReadMethod method,
             uint64_t ram_bytes, const GpuTier* gpu = nullptr,
             PrefetchMode prefetch_predicted = PrefetchMode::kAuto);

  // Whether a batch with this many routes in each layer streams its experts through a ring.
  bool streams(Phase phase, size_t routes) const;

  // Prefetches the first layers' experts, if a batch of this size will need nearly all of them.
  void begin_batch(size_t rows, size_t top_k);
  // Starts reading an expert that this batch is known to use, unless it is in VRAM.
  void prefetch(size_t layer, size_t expert);
  // For the layer that is submitted next, in a batch that does not stream. If prefetch is measured
  // to pay, calls `predict` and starts reading those routes' experts.
  void prefetch_predicted(size_t layer, FunctionRef<std::span<Route>()> predict);
  // Starts the reads and copies for a layer. `x`, which is dense and on the layer's device, and
  // `routes`, which it reorders, are used until finish(). No write to `x` may still be queued.
  void submit(size_t layer, Rows x, std::span<Route> routes, Phase phase);
  // Adds the weighted results to `sums`. If a read fails it throws, and the pool stays usable.
  void finish(Rows sums);

  // Whether run_on_gpu() takes the layer, in place of a router, submit() and finish().
  bool routes_on_gpu(size_t layer, size_t rows, size_t top_k, Phase phase) const;
  // The GPU routes the rows and runs the experts that it has, and the host sees to the misses. If
  // none can miss and `on_routes` is empty, the host does not wait.
  void run_on_gpu(size_t layer, const ExpertLayer& work, const OnRoutes& on_routes);
  // Waits for the routes of such layers, and records their use. It is best called when the GPU has
  // other work queued.
  void settle();

  // Never between submit() and finish(). RAM grows up to its first size, and VRAM as far as the
  // device has room.
  void resize_ram(uint64_t bytes);
  void resize_vram(uint64_t bytes);
  // What each cache really holds.
  uint64_t ram_bytes() const { return ram_.bytes(); }
  uint64_t vram_bytes() const { return gpu_ ? gpu_->cache().bytes() : 0; }

  // These fill empty slots, the most used experts first. RAM is filled when the disk has nothing
  // better to do, and with experts that were never used only if it can hold them all.
  void fill_ram();
  void fill_vram(FunctionRef<bool()> keep_going);
  // Waits for the reads, and then fills VRAM.
  void warm_up();

  const Usage& usage() const { return uses_.usage(); }
  ExpertStats stats() const;
  ExpertMap map() const;
  // Lets go of every slot, and counts those that stay leased all the same.
  size_t count_leaked_slots();

 private:
  // A layer that the GPU routes.
  struct Routed {
    size_t layer;
    size_t rows;
    size_t top_k;
  };

  bool is_on_gpu() const { return layer_ >= first_gpu_layer_; }
  bool is_in_vram(ExpertId expert) const;
  std::span<Route> await_routes(const Routed& routed);
  void protect_table_hits(size_t layer, std::span<const Route> hits, Accelerator::Event used);
  void count_table_hits(size_t experts);
  // The layer uses `used` of its experts, counting those that a GPU has run by itself.
  void start(size_t layer, Rows x, std::optional<Rows> sent_x, std::span<Route> routes, Phase phase,
             size_t used);
  void copy_next_layer();
  // Calls `run_some` until the requests have their results up to the route `end`. That returns
  // those that it ran, and none if it must wait.
  void run_until(std::span<const ExpertRequest> requests, size_t end,
                 FunctionRef<std::span<ExpertRequest* const>()> run_some);
  void finish_on_gpu(Rows sums);
  void finish_on_cpu(Rows sums);
  std::span<ExpertRequest* const> run_ready(std::span<ExpertRequest> wave, size_t first,
                                            Rows results);
  void count(const ExpertRequest& request);

  Device& cpu_;
  const ExpertCatalog& catalog_;
  size_t first_gpu_layer_;
  UseRecorder uses_;
  RamCache ram_;
  // One wave's.
  std::unique_ptr<Buffer> cpu_results_;
  std::unique_ptr<Buffer> gpu_results_;
  std::unique_ptr<HybridExecutor> gpu_;
  std::unique_ptr<GpuRouting> routing_;
  std::vector<Routed> unsettled_;
  std::vector<Route> awaited_;
  FetchPipeline pipeline_;
  Prefetcher prefetcher_;
  ExpertStats stats_;

  // The layer that was submitted.
  size_t layer_ = 0;
  Rows x_;
  std::span<Route> routes_;
  std::span<ExpertRequest> requests_;
  Stopwatch since_submit_;
  double last_wait_ended_ = 0;
  bool reads_began_early_ = false;
  bool copies_next_layer_ = false;  // and has not begun to
  RouteSorter sorter_;
  std::vector<ExpertRequest*> ready_;
  std::vector<ExpertJob> jobs_;  // for each of those
};

}  // namespace spillway
