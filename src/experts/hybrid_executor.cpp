#include "experts/hybrid_executor.h"

#include <algorithm>
#include <tuple>

#include "base/arithmetic.h"
#include "base/error.h"
#include "device/expert_table.h"

namespace spillway {
namespace {

// A longer batch keeps the GPU about as busy as PCIe, and leaves the CPU few experts with few rows.
constexpr size_t kMaxSharedRows = 4096;
// While the CPU computes, nothing else has this thread. So it stops this often, to start the copies
// of experts that have been read, and to give up those for which it has become too late.
constexpr double kCpuTurnSeconds = 1e-3;
// Timing a copy delays it, so decode does that only in one layer in this many.
constexpr size_t kLayersPerTiming = 8;

size_t shared_rows(MissMode mode, size_t max_rows) {
  if (mode == MissMode::kCopy) return 0;
  return mode == MissMode::kCpu ? max_rows : std::min(max_rows, kMaxSharedRows);
}

}  // namespace

uint64_t HybridExecutor::host_bytes(const ExpertCatalog& catalog) {
  return VramCache::host_bytes(catalog) +
         ExpertTable::host_bytes(catalog.layers(), catalog.hidden()) +
         catalog.size() * sizeof(ExpertTable::Entry);
}

uint64_t HybridExecutor::batch_bytes(MissMode mode, size_t max_rows, size_t hidden) {
  return CpuShare::host_bytes(shared_rows(mode, max_rows), hidden);
}

HybridExecutor::HybridExecutor(const GpuTier& tier, Device& cpu, const ExpertCatalog& catalog,
                               const EvictionPolicy& policy, RamCache& ram, Rows gpu_results,
                               Rows cpu_results)
    : device_(tier.device),
      catalog_(catalog),
      policy_(policy),
      ram_(ram),
      first_layer_(tier.first_layer),
      mode_(tier.mode),
      clock_(tier.clock),
      cache_(tier.device, catalog, policy, tier.first_layer),
      cpu_(tier.device, cpu, shared_rows(tier.mode, tier.max_rows), catalog.hidden()),
      gpu_results_(gpu_results),
      cpu_results_(cpu_results) {
  for (const ExpertCatalog::SizeClass& size : catalog.size_classes()) {
    const double rows_per_expert = static_cast<double>(catalog[size.example].bytes()) /
                                   static_cast<double>(catalog.hidden() * sizeof(float));
    splitters_.emplace_back(tier.times.at(splitters_.size()), tier.mode, rows_per_expert);
  }
  ram.yield_to(cache_.table());
  ram.pin_for(device_, tier.first_layer);
  missing_.reserve(catalog.experts_per_layer());
  misses_.reserve(catalog.experts_per_layer());
  running_.reserve(catalog.experts_per_layer());
  jobs_.reserve(catalog.experts_per_layer());
  routes_.reserve(std::max(gpu_results.count, cpu_results.count));
  slots_.reserve(catalog.experts_per_layer());
}

size_t HybridExecutor::prefetch_depth(size_t rows, size_t routes) const {
  if (mode_ == MissMode::kCpu) return 0;
  if (rows > cpu_.max_rows()) return FetchPipeline::kWholeLayer;
  const size_t size_class = catalog_.size_class_of(catalog_.id(catalog_.main_layers() - 1, 0));
  // The CPU takes the less used experts, which have about half the mean's rows.
  const size_t few_rows = ceil_div(routes, 2 * catalog_.experts_per_layer());
  return depth_.copies(rows, splitters_[size_class].cpu_cost(few_rows));
}

MissSplitter& HybridExecutor::splitter() {
  return splitters_[catalog_.size_class_of(layer_.requests.front().expert)];
}

bool HybridExecutor::begin(const Layer& layer) {
  layer_ = layer;
  inbox_ = {};
  if (layer.x.count > cpu_.max_rows()) {
    require(mode_ != MissMode::kCpu, "a batch is longer than was planned");
    return false;
  }
  // Later only the pipeline polls, or it might wait for a slot that had been freed behind its back.
  cache_.link().poll();
  // What comes before the first layer takes a time of its own.
  if (layer.copies_prefetched > 0 && layer.index > first_layer_) {
    depth_.observe(layer.x.count, layer.copies_prefetched, cache_.link().backlog());
  }
  missing_.clear();
  for (ExpertRequest& request : layer.requests) {
    if (!request.vram) missing_.push_back(&request);
  }
  if (missing_.empty()) return false;

  if (layer.streaming || layers_begun_++ % kLayersPerTiming == 0) {
    if (const auto timing = cache_.link().take_timing()) {
      splitters_[timing->size_class].observe_copy(timing->seconds);
    }
  }
  if (link_keeps_up()) return false;
  if (layer.sent_x) cpu_.adopt(*layer.sent_x);
  split(layer.sent_x.has_value());
  if (std::ranges::all_of(missing_, &ExpertRequest::on_gpu)) return false;

  if (!layer.sent_x) cpu_.retrieve(layer.x);
  const size_t inbox_rows = std::min(layer.x.count, gpu_results_.count / 2);
  inbox_ = gpu_results_.slice(gpu_results_.count - inbox_rows, inbox_rows);
  if (layer.streaming) inbox_free_ = device_.record(Accelerator::StreamId::kCompute);
  return true;
}

// Where whole layers are copied ahead, the GPU sets the pace. The CPU could only keep this thread
// from queueing its work.
bool HybridExecutor::link_keeps_up() const {
  return layer_.copies_prefetched > missing_.size() &&
         prefetch_depth(layer_.x.count, layer_.routes.size()) >= catalog_.experts_per_layer();
}

// Sets the path of each of `missing_`, and returns whether any goes to the GPU.
bool HybridExecutor::split(bool has_input) {
  const auto on_disk = [&](const ExpertRequest* request) {
    return !ram_.has_read(request->expert);
  };
  // A read may end at any moment, so each is looked at once.
  const auto first_on_disk = std::ranges::partition(missing_, std::not_fn(on_disk)).begin();
  // Reads end in the order of the experts. Of the rest, those with the most rows gain most from the
  // GPU now, and those that will be wanted soonest gain most later.
  std::ranges::sort(first_on_disk, missing_.end(), {}, &ExpertRequest::first);
  std::ranges::sort(missing_.begin(), first_on_disk, {}, [&](const ExpertRequest* request) {
    return std::tuple(SIZE_MAX - request->rows_left(),
                      layer_.streaming ? 0 : policy_.expected_wait(request->expert));
  });
  misses_.clear();
  for (auto request = missing_.begin(); request != missing_.end(); ++request) {
    (*request)->wants_copy = false;
    misses_.push_back({(*request)->rows_left(), request >= first_on_disk});
  }

  const size_t unsent = std::ranges::count(layer_.requests, true, &ExpertRequest::wants_copy);
  splitter().split(misses_,
                   {.backlog = cache_.link().backlog() + unsent,
                    .cache_has_room = cache_.table().has_empty_slot(missing_.front()->expert),
                    .streaming = layer_.streaming,
                    .rows_to_retrieve = has_input ? 0 : layer_.x.count,
                    .rows_to_return = layer_.x.count - (has_input ? cpu_.rows_touched() : 0)});
  for (size_t i = 0; i < misses_.size(); ++i) {
    missing_[i]->on_gpu = misses_[i].path == MissSplitter::Path::kCopy;
    missing_[i]->wants_copy = misses_[i].path != MissSplitter::Path::kCpu;
  }
  return std::ranges::any_of(missing_, &ExpertRequest::on_gpu);
}

// Splits what the CPU has left again, so that PCIe never stands idle behind a CPU that is late.
// Returns whether that gave the GPU any.
bool HybridExecutor::rebalance(FetchPipeline& pipeline) {
  missing_.clear();
  for (ExpertRequest& request : layer_.requests) {
    if (!request.on_gpu && request.rows_left() > 0) missing_.push_back(&request);
  }
  if (missing_.empty() || !split(true)) return false;
  pipeline.look_for_copies();
  pipeline.advance();
  return true;
}

// The hits do not wait for the copies, and the GPU has both before the CPU takes this thread.
std::span<ExpertRequest* const> HybridExecutor::run_some(FetchPipeline& pipeline, Rows sums) {
  do {
    if (run_on_gpu(pipeline, true, sums) || run_on_gpu(pipeline, false, sums)) return running_;
    if (inbox_.count == 0) return {};
    cpu_.await_input();
  } while (layer_.streaming && rebalance(pipeline));
  run_on_cpu(pipeline);
  return running_;
}

void HybridExecutor::clear_jobs() {
  running_.clear();
  jobs_.clear();
  routes_.clear();
  slots_.clear();
}

// For as many of the request's routes as `results` still has room.
void HybridExecutor::add_job(ExpertRequest& request, const ExpertWeights& weights, Rows results) {
  const size_t count = std::min(request.rows_left(), results.count - routes_.size());
  const std::span<const Route> routes = layer_.routes.subspan(request.done, count);
  running_.push_back(&request);
  jobs_.push_back({weights, routes, results.slice(routes_.size(), count)});
  routes_.insert(routes_.end(), routes.begin(), routes.end());
  request.done += count;
}

bool HybridExecutor::run_on_gpu(FetchPipeline& pipeline, bool arrived, Rows sums) {
  const Rows results = gpu_results_.slice(0, gpu_results_.count - inbox_.count);
  const size_t limit = pipeline.max_experts_per_run();
  clear_jobs();
  for (ExpertRequest& request : layer_.requests) {
    if (jobs_.size() == limit || routes_.size() == results.count) break;
    if (!request.on_gpu || request.rows_left() == 0 || !pipeline.is_ready(request)) continue;
    if (cache_.has_arrived(*request.vram) != arrived) continue;
    slots_.push_back(request.vram.get());
    add_job(request, cache_.weights(*request.vram), results);
  }
  if (jobs_.empty()) return false;
  cache_.run(layer_.x, jobs_, slots_);
  device_.combine(results.slice(0, routes_.size()), routes_, sums);
  return true;
}

void HybridExecutor::run_on_cpu(FetchPipeline& pipeline) {
  MissSplitter::CpuWork work;
  clear_jobs();
  for (ExpertRequest& request : layer_.requests) {
    if (splitter().cpu_seconds(work) >= kCpuTurnSeconds || routes_.size() == cpu_results_.count) {
      break;
    }
    if (request.on_gpu || request.rows_left() == 0 || !pipeline.is_ready(request)) continue;
    add_job(request, ram_.weights(*request.ram), cpu_results_);
    work.add_expert(jobs_.back().routes.size());
  }
  if (jobs_.empty()) return;
  const double start = clock_();
  cpu_.run(jobs_, cpu_results_.slice(0, routes_.size()));
  splitter().observe_cpu(work, clock_() - start);
}

// An upload of many rows would wait for PCIe behind whatever is prefetched after it.
void HybridExecutor::finish(Rows sums) {
  if (inbox_.count == 0) return;
  if (layer_.streaming) {
    cpu_.transfer_sums(inbox_, inbox_free_, sums);
  } else {
    cpu_.upload_sums(inbox_, sums);
  }
}

void HybridExecutor::observe_disk(double seconds) {
  const size_t reads = std::ranges::count(layer_.requests, true, &ExpertRequest::was_read);
  if (reads > 0) splitter().observe_disk(reads, seconds);
}

}  // namespace spillway
