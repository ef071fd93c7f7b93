#include "experts/expert_pool.h"

#include <algorithm>
#include <utility>

#include "experts/filling.h"

namespace spillway {
namespace {

// A layer that needs this share of its experts suggests that a prefetch of the next one's is
// likelier right than wrong.
constexpr double kLongChunkShare = 0.5;
// A decode batch that needs this share of a layer has no experts to favour, so it streams too.
constexpr double kDenseDecodeShare = 0.9;
// With this many routes for each expert, those that go unused will do so again.
constexpr size_t kLongChunkRoutes = 16;
// A batch of up to this many rows leaves too many experts unused to copy any before they are
// chosen.
constexpr size_t kShortChunkRows = 128;

size_t wave_routes(const DeviceTraits& device) { return 4 * device.tile_rows; }

std::unique_ptr<Buffer> allocate_results(Device& device, const ExpertCatalog& catalog) {
  return device.allocate(ExpertPool::results_bytes(catalog, device.traits()));
}

Rows results_in(const Buffer& memory, const Device& device, const ExpertCatalog& catalog) {
  return Rows::dense(memory.floats(), wave_routes(device.traits()), catalog.hidden());
}

bool is_long_chunk(size_t routes, const ExpertCatalog& catalog) {
  return routes >= kLongChunkRoutes * catalog.experts_per_layer();
}

}  // namespace

uint64_t ExpertPool::results_bytes(const ExpertCatalog& catalog, const DeviceTraits& device) {
  return wave_routes(device) * catalog.hidden() * sizeof(float);
}

ExpertPool::ExpertPool(Device& cpu, const ExpertCatalog& catalog, Usage usage, ReadMethod method,
                       uint64_t ram_bytes, const GpuTier* gpu, PrefetchMode prefetch_predicted)
    : cpu_(cpu),
      catalog_(catalog),
      first_gpu_layer_(gpu ? gpu->first_layer : catalog.layers()),
      uses_(catalog, std::move(usage)),
      ram_(catalog, uses_.policy(), method, ram_bytes),
      cpu_results_(allocate_results(cpu, catalog)),
      gpu_results_(gpu ? allocate_results(gpu->device, catalog) : nullptr),
      gpu_(gpu ? std::make_unique<HybridExecutor>(*gpu, cpu, catalog, uses_.policy(), ram_,
                                                  results_in(*gpu_results_, gpu->device, catalog),
                                                  results_in(*cpu_results_, cpu, catalog))
               : nullptr),
      routing_(gpu ? GpuRouting::make(gpu->device, catalog, gpu_->cache()) : nullptr),
      awaited_(ExpertTable::kMaxRows * ExpertTable::kMaxTopK),
      pipeline_(catalog, ram_, gpu ? &gpu_->cache() : nullptr, first_gpu_layer_),
      prefetcher_(catalog, ram_, gpu ? &gpu_->cache().table() : nullptr, prefetch_predicted),
      sorter_(catalog.experts_per_layer()) {
  ready_.reserve(catalog.experts_per_layer());
  jobs_.reserve(catalog.experts_per_layer());
}

bool ExpertPool::is_in_vram(ExpertId expert) const {
  return catalog_.layer_of(expert) >= first_gpu_layer_ &&
         gpu_->cache().table().find(expert) != nullptr;
}

bool ExpertPool::streams(Phase phase, size_t routes) const {
  return phase == Phase::kPrefill || is_long_chunk(routes, catalog_);
}

void ExpertPool::begin_batch(size_t rows, size_t top_k) {
  if (!is_long_chunk(rows * top_k, catalog_)) return;
  settle();
  pipeline_.prefetch_first_layers();
  if (gpu_ && rows > kShortChunkRows) {
    const size_t depth = gpu_->prefetch_depth(rows, rows * top_k);
    pipeline_.copy_prefetches(0, depth, uses_.policy());
    if (depth >= catalog_.experts_per_layer()) pipeline_.copy_prefetches(1, depth, uses_.policy());
  }
  pipeline_.advance();
}

void ExpertPool::prefetch(size_t layer, size_t expert) {
  prefetcher_.prefetch(catalog_.id(layer, expert));
}

void ExpertPool::prefetch_predicted(size_t layer, FunctionRef<std::span<Route>()> predict) {
  if (routing_ && routing_->is_resident(layer)) return;
  prefetcher_.prefetch_predicted(layer, predict);
}

void ExpertPool::fill_ram() { fill_empty_slots(ram_, usage()); }

void ExpertPool::fill_vram(FunctionRef<bool()> keep_going) {
  if (gpu_) fill_empty_slots(gpu_->cache(), ram_, catalog_, first_gpu_layer_, usage(), keep_going);
}

void ExpertPool::warm_up() {
  for (ExpertId expert = 0; expert < catalog_.size(); ++expert) {
    const RamCache::Lease slot = ram_.find(expert);
    if (!slot) continue;
    ram_.reads().wait(ram_.read_of(*slot));
  }
  ram_.finish_pinning();
  fill_vram([] { return true; });
  pipeline_.clear();
}

void ExpertPool::resize_ram(uint64_t bytes) {
  pipeline_.clear();
  ram_.resize(bytes);
}

void ExpertPool::resize_vram(uint64_t bytes) {
  settle();
  pipeline_.clear();
  if (gpu_) gpu_->cache().resize(bytes);
}

ExpertStats ExpertPool::stats() const {
  ExpertStats stats = stats_;
  stats.bytes_read = ram_.reads().bytes_read();
  if (gpu_) stats.bytes_copied = gpu_->cache().link().bytes_sent();
  return stats;
}

ExpertMap ExpertPool::map() const {
  using enum ExpertMap::Tier;
  ExpertMap map{.experts_per_layer = catalog_.experts_per_layer()};
  map.tiers.reserve(catalog_.size());
  map.usage.reserve(catalog_.size());
  for (ExpertId expert = 0; expert < catalog_.size(); ++expert) {
    const ExpertMap::Tier below_vram = ram_.has_read(expert) ? kRam : kDisk;
    map.tiers.push_back(is_in_vram(expert) ? kVram : below_vram);
    map.usage.push_back(usage().rate(expert));
  }
  return map;
}

size_t ExpertPool::count_leaked_slots() {
  pipeline_.clear();
  const auto leased = [](const SlotTable& table) -> size_t {
    return std::ranges::count_if(table.slots(), [](const auto& slot) { return slot.leases > 0; });
  };
  return leased(ram_.table()) + (gpu_ ? leased(gpu_->cache().table()) : 0);
}

void ExpertPool::submit(size_t layer, Rows x, std::span<Route> routes, Phase phase) {
  settle();
  const size_t used = uses_.note(layer, routes, x.count);
  uses_.record();
  start(layer, x, std::nullopt, routes, phase, used);
}

void ExpertPool::start(size_t layer, Rows x, std::optional<Rows> sent_x, std::span<Route> routes,
                       Phase phase, size_t used) {
  layer_ = layer;
  x_ = x;
  routes_ = routes;
  since_submit_ = {};
  last_wait_ended_ = 0;
  sorter_.sort(routes);
  const double share =
      static_cast<double>(used) / static_cast<double>(catalog_.experts_per_layer());
  const bool streaming = streams(phase, routes.size()) || share >= kDenseDecodeShare;
  requests_ = pipeline_.begin(layer, routes, streaming);
  reads_began_early_ = prefetcher_.settle(requests_, stats_) || streaming;

  const bool uses_cpu = is_on_gpu() && gpu_->begin({layer, x, sent_x, routes, requests_, streaming,
                                                    pipeline_.copies_prefetched()});
  // The misses of a layer that the GPU has routed do not tell which of its experts go unused.
  const bool prefetches =
      streaming && !sent_x && (share >= kLongChunkShare || is_long_chunk(routes.size(), catalog_));
  if (prefetches) pipeline_.prefetch_next_layer();
  copies_next_layer_ = prefetches && gpu_ && x.count > kShortChunkRows;
  // The CPU's sums must cross PCIe first.
  if (!uses_cpu) copy_next_layer();
  pipeline_.advance();
  prefetcher_.observe_start(since_submit_.seconds());
}

void ExpertPool::copy_next_layer() {
  if (!std::exchange(copies_next_layer_, false)) return;
  const size_t depth = gpu_->prefetch_depth(x_.count, routes_.size());
  // A layer on the CPU leaves time for all.
  const bool whole = depth > 0 && !is_on_gpu();
  pipeline_.copy_prefetches(layer_ + 1, whole ? FetchPipeline::kWholeLayer : depth, uses_.policy());
}

bool ExpertPool::routes_on_gpu(size_t layer, size_t rows, size_t top_k, Phase phase) const {
  return routing_ && layer >= first_gpu_layer_ && routing_->accepts(layer) &&
         rows <= ExpertTable::kMaxRows && top_k <= ExpertTable::kMaxTopK &&
         !streams(phase, rows * top_k);
}

void ExpertPool::run_on_gpu(size_t layer, const ExpertLayer& work, const OnRoutes& on_routes) {
  const Routed routed{layer, work.x.count, work.rule.top_k};
  routing_->update(layer);
  const bool waits = on_routes || !routing_->is_resident(layer);
  const bool is_unsettled = std::ranges::count(unsettled_, layer, &Routed::layer) > 0;
  if (is_unsettled || (waits && !unsettled_.empty())) settle();
  routing_->table().run(layer, work, catalog_[catalog_.id(layer, 0)].gate.format.rows, waits);
  if (!waits) {
    unsettled_.push_back(routed);
    return;
  }

  const Accelerator::Event used = gpu_->device().record(Accelerator::StreamId::kCompute);
  // These are done now, when the host would otherwise wait.
  uses_.record();
  gpu_->cache().prepare_victims(catalog_.id(layer, 0));
  const std::span<Route> routes = await_routes(routed);
  if (on_routes) on_routes(layer, routes);
  const size_t experts = uses_.note(layer, routes, routed.rows);
  const std::span<Route> misses = routing_->gather_misses(layer, routes);
  protect_table_hits(layer, routes.subspan(misses.size()), used);
  start(layer, work.x, routing_->table().sent_x(), misses, Phase::kDecode, experts);
  count_table_hits(experts - requests_.size());
  finish(work.y);
}

void ExpertPool::settle() {
  if (!unsettled_.empty()) {
    const Accelerator::Event used = gpu_->device().record(Accelerator::StreamId::kCompute);
    for (const Routed& routed : std::exchange(unsettled_, {})) {
      const std::span<const Route> routes = await_routes(routed);
      count_table_hits(uses_.note(routed.layer, routes, routed.rows));
      protect_table_hits(routed.layer, routes, used);
    }
  }
  uses_.record();
}

std::span<Route> ExpertPool::await_routes(const Routed& routed) {
  const std::span routes(awaited_.data(), routed.rows * routed.top_k);
  routing_->table().await_routes(routed.layer, routes);
  return routes;
}

void ExpertPool::protect_table_hits(size_t layer, std::span<const Route> hits,
                                    Accelerator::Event used) {
  for (const Route& route : hits) {
    const SlotTable::Lease slot = gpu_->cache().find(catalog_.id(layer, route.expert));
    slot->evict_first = false;
    gpu_->cache().protect(*slot, used);
  }
}

void ExpertPool::count_table_hits(size_t experts) {
  stats_.hits += experts;
  stats_.vram_hits += experts;
}

void ExpertPool::finish(Rows sums) {
  const ExpertStats before = stats_;
  try {
    if (is_on_gpu()) {
      finish_on_gpu(sums);
    } else {
      finish_on_cpu(sums);
    }
  } catch (...) {
    pipeline_.clear();
    throw;
  }
  prefetcher_.observe_finish(layer_, stats_ - before);
}

void ExpertPool::run_until(std::span<const ExpertRequest> requests, size_t end,
                           FunctionRef<std::span<ExpertRequest* const>()> run_some) {
  const auto computed = [&](const ExpertRequest& request) {
    return request.done >= std::min(request.end, end);
  };
  while (!std::ranges::all_of(requests, computed)) {
    // Counted first, so that a read that ends from here on cuts the wait short.
    const uint64_t reads_ended = ram_.reads().ended();
    pipeline_.advance();
    const double began = since_submit_.seconds();
    const std::span<ExpertRequest* const> ran = run_some();
    if (ran.empty()) {
      pipeline_.wait(reads_ended);
      last_wait_ended_ = since_submit_.seconds();
      stats_.wait_seconds += last_wait_ended_ - began;
      continue;
    }
    stats_.compute_seconds += since_submit_.seconds() - began;
    for (ExpertRequest* request : ran) {
      if (request->rows_left() > 0) continue;
      count(*request);
      pipeline_.release(*request);
    }
  }
}

void ExpertPool::finish_on_gpu(Rows sums) {
  run_until(requests_, routes_.size(), [&] { return gpu_->run_some(pipeline_, sums); });
  gpu_->finish(sums);
  copy_next_layer();
  pipeline_.advance();
  // Reads that start before their layer does say nothing of the disk's speed.
  if (last_wait_ended_ > 0 && !reads_began_early_) gpu_->observe_disk(last_wait_ended_);
}

void ExpertPool::finish_on_cpu(Rows sums) {
  const Rows room = results_in(*cpu_results_, cpu_, catalog_);
  for (size_t first = 0; first < routes_.size(); first += room.count) {
    const size_t end = std::min(first + room.count, routes_.size());
    const std::span wave(std::ranges::upper_bound(requests_, first, {}, &ExpertRequest::end),
                         std::ranges::lower_bound(requests_, end, {}, &ExpertRequest::first));
    const Rows results = room.slice(0, end - first);
    run_until(wave, end, [&] { return run_ready(wave, first, results); });
    pipeline_.advance();
    cpu_.combine(results, routes_.subspan(first, results.count), sums);
  }
}

// Computes the wave's experts that are in RAM, and returns them.
std::span<ExpertRequest* const> ExpertPool::run_ready(std::span<ExpertRequest> wave, size_t first,
                                                      Rows results) {
  const size_t end = first + results.count;
  const size_t limit = pipeline_.max_experts_per_run();
  ready_.clear();
  jobs_.clear();
  for (ExpertRequest& request : wave) {
    if (request.done >= end || ready_.size() == limit || !pipeline_.is_ready(request)) continue;
    const size_t count = std::min(request.end, end) - request.done;
    ready_.push_back(&request);
    jobs_.push_back({ram_.weights(*request.ram), routes_.subspan(request.done, count),
                     results.slice(request.done - first, count)});
    request.done += count;
  }
  cpu_.expert_ffn(x_, jobs_);
  return ready_;
}

void ExpertPool::count(const ExpertRequest& request) {
  ++(request.was_read ? stats_.misses : stats_.hits);
  if (!is_on_gpu()) return;
  if (request.on_gpu) {
    ++(request.was_copied ? stats_.copied : stats_.vram_hits);
  } else {
    ++stats_.computed_on_cpu;
  }
}

}  // namespace spillway
