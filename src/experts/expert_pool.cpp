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

size_t wave_routes(const DeviceTraits& device) { return 4 * device.tile_rows; }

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
      usage_(std::move(usage)),
      policy_(usage_),
      ram_(catalog, policy_, method, ram_bytes),
      gpu_(gpu ? std::make_unique<HybridExecutor>(*gpu, cpu, catalog, policy_, ram_) : nullptr),
      routing_(gpu ? GpuRouting::make(gpu->device, catalog, gpu_->cache()) : nullptr),
      awaited_(ExpertTable::kMaxRows * ExpertTable::kMaxTopK),
      pipeline_(catalog, ram_, gpu ? &gpu_->cache() : nullptr, first_gpu_layer_),
      prefetcher_(catalog, ram_, gpu ? &gpu_->cache().table() : nullptr, prefetch_predicted),
      cpu_results_(cpu.allocate(results_bytes(catalog, cpu.traits()))),
      sorter_(catalog.experts_per_layer()),
      shares_(catalog.experts_per_layer()) {
  if (gpu) gpu_results_ = gpu->device.allocate(results_bytes(catalog, gpu->device.traits()));
  ready_.reserve(catalog.experts_per_layer());
  jobs_.reserve(catalog.experts_per_layer());
}

bool ExpertPool::is_in_vram(ExpertId expert) const {
  return catalog_.layer_of(expert) >= first_gpu_layer_ &&
         gpu_->cache().table().find(expert) != nullptr;
}

bool ExpertPool::cpu_may_help(size_t rows, size_t routes) const {
  return rows <= HybridExecutor::kMaxHybridRows && routes <= wave_routes(cpu_.traits());
}

bool ExpertPool::streams(Phase phase, size_t routes) const {
  return phase == Phase::kPrefill || is_long_chunk(routes, catalog_);
}

void ExpertPool::begin_batch(size_t rows, size_t top_k) {
  if (!is_long_chunk(rows * top_k, catalog_)) return;
  settle();
  pipeline_.prefetch_first_layers(!cpu_may_help(rows, rows * top_k));
  pipeline_.advance();
}

void ExpertPool::prefetch(size_t layer, size_t expert) {
  prefetcher_.prefetch(catalog_.id(layer, expert));
}

void ExpertPool::prefetch_predicted(size_t layer, FunctionRef<std::span<Route>()> predict) {
  if (routing_ && routing_->is_resident(layer)) return;
  prefetcher_.prefetch_predicted(layer, predict);
}

void ExpertPool::fill_ram() { fill_empty_slots(ram_, usage_); }

void ExpertPool::fill_vram(FunctionRef<bool()> keep_going) {
  if (gpu_) fill_empty_slots(gpu_->cache(), ram_, catalog_, first_gpu_layer_, usage_, keep_going);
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
    map.usage.push_back(usage_.rate(expert));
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
  if (start(layer, x, routes, phase, record_use(layer, routes, x.count))) gpu_->retrieve(x);
}

bool ExpertPool::start(size_t layer, Rows x, std::span<Route> routes, Phase phase, double share) {
  layer_ = layer;
  x_ = x;
  routes_ = routes;
  since_submit_ = {};
  last_wait_ended_ = 0;
  sorter_.sort(routes);
  const bool streaming = streams(phase, routes.size()) || share >= kDenseDecodeShare;
  requests_ = pipeline_.begin(layer, routes, streaming);
  reads_began_early_ = prefetcher_.settle(requests_, stats_) || streaming;

  const bool shared = cpu_may_help(x.count, routes.size());
  const bool uses_cpu = is_on_gpu() && shared && gpu_->split(requests_);
  if (streaming && (share >= kLongChunkShare || is_long_chunk(routes.size(), catalog_))) {
    pipeline_.prefetch_next_layer(!shared);
  }
  pipeline_.advance();
  prefetcher_.observe_start(since_submit_.seconds());
  return uses_cpu;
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
  if (waits || std::ranges::count(unsettled_, layer, &Routed::layer) > 0) settle();
  routing_->table().run(layer, work, catalog_[catalog_.id(layer, 0)].gate.format.rows, waits);
  if (!waits) {
    unsettled_.push_back(routed);
    return;
  }

  const Accelerator::Event used = gpu_->device().record(Accelerator::StreamId::kCompute);
  const std::span<Route> routes = await_routes(routed);
  if (on_routes) on_routes(layer, routes);
  const double share = record_use(layer, routes, routed.rows);
  const std::span<Route> misses = routing_->gather_misses(layer, routes);
  count_table_hits(layer, routes.subspan(misses.size()), used);
  gpu_->adopt(routing_->table().sent_x());
  start(layer, work.x, misses, Phase::kDecode, share);
  finish(work.y);
}

void ExpertPool::settle() {
  if (unsettled_.empty()) return;
  const Accelerator::Event used = gpu_->device().record(Accelerator::StreamId::kCompute);
  for (const Routed& routed : std::exchange(unsettled_, {})) {
    const std::span<const Route> routes = await_routes(routed);
    record_use(routed.layer, routes, routed.rows);
    count_table_hits(routed.layer, routes, used);
  }
}

std::span<Route> ExpertPool::await_routes(const Routed& routed) {
  const std::span routes(awaited_.data(), routed.rows * routed.top_k);
  routing_->table().await_routes(routed.layer, routes);
  return routes;
}

// Uses up the shares that record_use() has left, so that each expert counts once.
void ExpertPool::count_table_hits(size_t layer, std::span<const Route> hits,
                                  Accelerator::Event used) {
  for (const Route& route : hits) {
    if (std::exchange(shares_[route.expert], 0.0F) == 0) continue;
    ++stats_.hits;
    ++stats_.vram_hits;
    const SlotTable::Lease slot = gpu_->cache().find(catalog_.id(layer, route.expert));
    slot->evict_first = false;
    gpu_->cache().protect(*slot, used);
  }
}

double ExpertPool::record_use(size_t layer, std::span<const Route> routes, size_t rows) {
  std::ranges::fill(shares_, 0.0F);
  if (layer == 0) {
    // The usage rates of a draft head's experts must decay in the batches that skip it.
    for (size_t skipped = last_recorded_ + 1; skipped < catalog_.layers(); ++skipped) {
      if (skipped >= catalog_.main_layers()) record_shares(skipped);
    }
  }
  for (const Route& route : routes) shares_[route.expert] += 1;
  const auto unused = static_cast<double>(std::ranges::count(shares_, 0.0F));
  for (float& share : shares_) share /= static_cast<float>(rows);
  record_shares(layer);
  return 1 - unused / static_cast<double>(shares_.size());
}

void ExpertPool::record_shares(size_t layer) {
  policy_.record(layer, shares_);
  usage_.record(layer, shares_);
  last_recorded_ = layer;
}

void ExpertPool::finish(Rows sums) {
  const size_t wave = wave_routes(device().traits());
  const ExpertStats before = stats_;
  try {
    for (size_t first = 0; first < routes_.size(); first += wave) {
      run_wave(first, std::min(first + wave, routes_.size()), sums);
    }
  } catch (...) {
    pipeline_.clear();
    throw;
  }
  prefetcher_.observe_finish(layer_, stats_ - before);
  // Reads that start before their layer does say nothing of the disk's speed.
  if (is_on_gpu() && last_wait_ended_ > 0 && !reads_began_early_) {
    gpu_->observe_disk(requests_, last_wait_ended_);
  }
}

void ExpertPool::run_wave(size_t first, size_t end, Rows sums) {
  const std::span wave(std::ranges::upper_bound(requests_, first, {}, &ExpertRequest::end),
                       std::ranges::lower_bound(requests_, end, {}, &ExpertRequest::first));
  const Buffer& memory = is_on_gpu() ? *gpu_results_ : *cpu_results_;
  const Rows results = Rows::dense(memory.floats(), end - first, x_.width);
  const auto computed = [&](const ExpertRequest& request) {
    return request.done >= std::min(request.end, end);
  };
  while (!std::ranges::all_of(wave, computed)) {
    // Counted first, so that a read that ends from here on cuts the wait short.
    const uint64_t reads_ended = ram_.reads().ended();
    pipeline_.advance();
    if (run_ready(wave, first, results)) continue;
    const double idle_from = since_submit_.seconds();
    pipeline_.wait(reads_ended);
    last_wait_ended_ = since_submit_.seconds();
    stats_.wait_seconds += last_wait_ended_ - idle_from;
  }
  pipeline_.advance();
  device().combine(results, routes_.subspan(first, results.count), sums);
}

// Computes the wave's experts that are where they should be, and returns whether there were any.
bool ExpertPool::run_ready(std::span<ExpertRequest> wave, size_t first, Rows results) {
  const size_t end = first + results.count;
  const size_t limit = pipeline_.max_experts_per_run();
  ready_.clear();
  jobs_.clear();
  for (ExpertRequest& request : wave) {
    if (request.done >= end || ready_.size() == limit || !pipeline_.is_ready(request)) continue;
    const size_t count = std::min(request.end, end) - request.done;
    ready_.push_back(&request);
    jobs_.push_back(
        {request.vram ? gpu_->cache().weights(*request.vram) : ram_.weights(*request.ram),
         routes_.subspan(request.done, count), results.slice(request.done - first, count)});
    request.done += count;
  }
  if (jobs_.empty()) return false;

  const Stopwatch computing;
  if (is_on_gpu()) {
    gpu_->run(x_, ready_, jobs_, Rows::dense(cpu_results_->floats(), results.count, x_.width));
  } else {
    cpu_.expert_ffn(x_, jobs_);
  }
  stats_.compute_seconds += computing.seconds();
  for (ExpertRequest* request : ready_) {
    if (request->done < request->end) continue;
    count(*request);
    pipeline_.release(*request);
  }
  return true;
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
