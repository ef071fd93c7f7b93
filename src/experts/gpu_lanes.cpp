#include "experts/gpu_lanes.h"

#include <algorithm>
#include <tuple>

#include "base/stopwatch.h"

namespace spillway {

uint64_t GpuLanes::host_bytes(const ExpertCatalog& catalog) {
  return VramCache::host_bytes(catalog) + kMaxSharedRows * catalog.hidden() * sizeof(float);
}

GpuLanes::GpuLanes(const GpuTier& tier, Device& cpu, const ExpertCatalog& catalog,
                   const EvictionPolicy& policy, RamCache& ram)
    : device_(tier.device),
      cpu_(cpu),
      catalog_(catalog),
      policy_(policy),
      cache_(tier.device, catalog, policy, tier.first_layer),
      host_x_(kMaxSharedRows * catalog.hidden() * sizeof(float)),
      host_x_pin_(device_.pin(std::as_writable_bytes(std::span(host_x_.data(), host_x_.size())))) {
  for (const LaneTimes& times : tier.times) splitters_.emplace_back(times, tier.mode);
  ram.yield_to(cache_.table());
  missing_.reserve(catalog.experts_per_layer());
  misses_.reserve(catalog.experts_per_layer());
  jobs_.reserve(catalog.experts_per_layer());
  slots_.reserve(catalog.experts_per_layer());
}

Splitter& GpuLanes::splitter_of(const Need& need) {
  return splitters_[catalog_.size_class_of(need.expert)];
}

bool GpuLanes::split(std::span<Need> needs) {
  Link& link = cache_.link();
  link.poll();
  if (const auto timing = link.take_timing()) {
    splitters_[timing->size_class].observe_copy(timing->seconds);
  }
  missing_.clear();
  for (Need& need : needs) {
    if (!need.vram) missing_.push_back(&need);
  }
  if (missing_.empty()) return false;

  const auto on_disk = [](const Need* need) { return !need->ram || need->was_read; };
  // Reads end in the order of the experts. Of the rest, those with the most rows gain most from the
  // GPU now, and those that will be wanted soonest gain most later.
  std::ranges::sort(missing_, {}, [&](const Need* need) {
    if (on_disk(need)) return std::tuple(true, need->first, 0.0F);
    return std::tuple(false, SIZE_MAX - need->rows(), policy_.expected_wait(need->expert));
  });
  misses_.clear();
  for (const Need* need : missing_) misses_.push_back({need->rows(), on_disk(need)});
  splitter_of(needs[0]).split(misses_, link.backlog(),
                              cache_.table().has_empty_slot(needs[0].expert));

  for (size_t i = 0; i < misses_.size(); ++i) {
    missing_[i]->on_gpu = misses_[i].lane == Splitter::Lane::kCopy;
    missing_[i]->wants_copy = misses_[i].lane != Splitter::Lane::kCpu;
  }
  return !std::ranges::all_of(missing_, &Need::on_gpu);
}

void GpuLanes::retrieve(Rows x) {
  const std::span to(host_x_.data(), x.count * x.width * sizeof(float));
  device_.retrieve(x.data, std::as_writable_bytes(to));
  retrieved_ = device_.mark(Accelerator::Queue::kReturn);
}

void GpuLanes::run(Rows x, std::span<Need* const> needs, std::span<const ExpertJob> jobs,
                   Rows host_results) {
  // The hits do not wait for the copies, and the GPU works on both while the CPU has this thread.
  queue_on_gpu(x, needs, jobs, true);
  queue_on_gpu(x, needs, jobs, false);
  run_on_cpu(x, needs, jobs, host_results);
}

void GpuLanes::queue_on_gpu(Rows x, std::span<Need* const> needs, std::span<const ExpertJob> jobs,
                            bool arrived) {
  jobs_.clear();
  slots_.clear();
  for (size_t i = 0; i < needs.size(); ++i) {
    const SlotTable::Slot* slot = needs[i]->vram.get();
    if (!slot || cache_.has_arrived(*slot) != arrived) continue;
    jobs_.push_back(jobs[i]);
    slots_.push_back(slot);
  }
  if (!jobs_.empty()) cache_.run(x, jobs_, slots_);
}

void GpuLanes::run_on_cpu(Rows x, std::span<Need* const> needs, std::span<const ExpertJob> jobs,
                          Rows host_results) {
  Splitter& splitter = splitter_of(*needs[0]);
  double expected = 0;
  jobs_.clear();
  for (size_t i = 0; i < needs.size(); ++i) {
    if (needs[i]->on_gpu) continue;
    const size_t rows = jobs[i].routes.size();
    jobs_.push_back({jobs[i].weights, jobs[i].routes, host_results.slice(needs[i]->first, rows)});
    expected += splitter.cpu_seconds(rows);
  }
  if (jobs_.empty()) return;

  device_.wait(retrieved_);
  const Stopwatch computing;
  cpu_.expert_ffn(Rows::dense(reinterpret_cast<float*>(host_x_.data()), x.count, x.width), jobs_);
  splitter.observe_cpu(expected, computing.seconds());
  for (size_t i = 0; i < needs.size(); ++i) {
    if (needs[i]->on_gpu) continue;
    const std::span results(host_results.row(needs[i]->first), jobs[i].out.count * x.width);
    device_.upload(std::as_bytes(results), jobs[i].out.data);
  }
}

void GpuLanes::observe_disk(std::span<const Need> needs, double seconds) {
  const size_t reads = std::ranges::count(needs, true, &Need::was_read);
  if (reads > 0) splitter_of(needs[0]).observe_disk(reads, seconds);
}

}  // namespace spillway
