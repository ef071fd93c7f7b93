#include "experts/hybrid_executor.h"

#include <algorithm>
#include <tuple>

#include "base/stopwatch.h"
#include "device/expert_table.h"

namespace spillway {

uint64_t HybridExecutor::host_bytes(const ExpertCatalog& catalog) {
  return VramCache::host_bytes(catalog) +
         ExpertTable::host_bytes(catalog.layers(), catalog.hidden()) +
         catalog.size() * sizeof(ExpertTable::Entry) +
         kMaxHybridRows * catalog.hidden() * sizeof(float);
}

HybridExecutor::HybridExecutor(const GpuTier& tier, Device& cpu, const ExpertCatalog& catalog,
                               const EvictionPolicy& policy, RamCache& ram)
    : device_(tier.device),
      cpu_(cpu),
      catalog_(catalog),
      policy_(policy),
      cache_(tier.device, catalog, policy, tier.first_layer),
      host_x_(kMaxHybridRows * catalog.hidden() * sizeof(float)),
      host_x_pin_(device_.pin(std::as_writable_bytes(std::span(host_x_.data(), host_x_.size())))) {
  for (const MissCosts& times : tier.times) splitters_.emplace_back(times, tier.mode);
  ram.yield_to(cache_.table());
  ram.pin_for(device_, tier.first_layer);
  missing_.reserve(catalog.experts_per_layer());
  misses_.reserve(catalog.experts_per_layer());
  jobs_.reserve(catalog.experts_per_layer());
  slots_.reserve(catalog.experts_per_layer());
}

MissSplitter& HybridExecutor::splitter_of(const ExpertRequest& request) {
  return splitters_[catalog_.size_class_of(request.expert)];
}

bool HybridExecutor::split(std::span<ExpertRequest> requests) {
  PcieLink& link = cache_.link();
  link.poll();
  if (const auto timing = link.take_timing()) {
    splitters_[timing->size_class].observe_copy(timing->seconds);
  }
  missing_.clear();
  for (ExpertRequest& request : requests) {
    if (!request.vram) missing_.push_back(&request);
  }
  if (missing_.empty()) return false;

  const auto on_disk = [](const ExpertRequest* request) {
    return !request->ram || request->was_read;
  };
  // Reads end in the order of the experts. Of the rest, those with the most rows gain most from the
  // GPU now, and those that will be wanted soonest gain most later.
  std::ranges::sort(missing_, {}, [&](const ExpertRequest* request) {
    if (on_disk(request)) return std::tuple(true, request->first, 0.0F);
    return std::tuple(false, SIZE_MAX - request->rows(), policy_.expected_wait(request->expert));
  });
  misses_.clear();
  for (const ExpertRequest* request : missing_)
    misses_.push_back({request->rows(), on_disk(request)});
  splitter_of(requests[0])
      .split(misses_, link.backlog(), cache_.table().has_empty_slot(requests[0].expert));

  for (size_t i = 0; i < misses_.size(); ++i) {
    missing_[i]->on_gpu = misses_[i].path == MissSplitter::Path::kCopy;
    missing_[i]->wants_copy = misses_[i].path != MissSplitter::Path::kCpu;
  }
  return !std::ranges::all_of(missing_, &ExpertRequest::on_gpu);
}

void HybridExecutor::retrieve(Rows x) {
  const std::span to(host_x_.data(), x.count * x.width * sizeof(float));
  device_.retrieve(x.data, std::as_writable_bytes(to));
  retrieved_ = device_.record(Accelerator::StreamId::kReturn);
  cpu_x_ = Rows::dense(reinterpret_cast<float*>(host_x_.data()), x.count, x.width);
}

void HybridExecutor::adopt(Rows sent_x) {
  cpu_x_ = sent_x;
  retrieved_ = {};
}

void HybridExecutor::run(Rows x, std::span<ExpertRequest* const> requests,
                         std::span<const ExpertJob> jobs, Rows host_results) {
  // The hits do not wait for the copies, and the GPU works on both while the CPU has this thread.
  queue_on_gpu(x, requests, jobs, true);
  queue_on_gpu(x, requests, jobs, false);
  run_on_cpu(x, requests, jobs, host_results);
}

void HybridExecutor::queue_on_gpu(Rows x, std::span<ExpertRequest* const> requests,
                                  std::span<const ExpertJob> jobs, bool arrived) {
  jobs_.clear();
  slots_.clear();
  for (size_t i = 0; i < requests.size(); ++i) {
    const SlotTable::Slot* slot = requests[i]->vram.get();
    if (!slot || cache_.has_arrived(*slot) != arrived) continue;
    jobs_.push_back(jobs[i]);
    slots_.push_back(slot);
  }
  if (!jobs_.empty()) cache_.run(x, jobs_, slots_);
}

void HybridExecutor::run_on_cpu(Rows x, std::span<ExpertRequest* const> requests,
                                std::span<const ExpertJob> jobs, Rows host_results) {
  MissSplitter& splitter = splitter_of(*requests[0]);
  double expected = 0;
  jobs_.clear();
  for (size_t i = 0; i < requests.size(); ++i) {
    if (requests[i]->on_gpu) continue;
    const size_t rows = jobs[i].routes.size();
    jobs_.push_back(
        {jobs[i].weights, jobs[i].routes, host_results.slice(requests[i]->first, rows)});
    expected += splitter.cpu_seconds(rows);
  }
  if (jobs_.empty()) return;

  device_.wait(retrieved_);
  const Stopwatch computing;
  cpu_.expert_ffn(cpu_x_, jobs_);
  splitter.observe_cpu(expected, computing.seconds());
  for (size_t i = 0; i < requests.size(); ++i) {
    if (requests[i]->on_gpu) continue;
    const std::span results(host_results.row(requests[i]->first), jobs[i].out.count * x.width);
    device_.upload(std::as_bytes(results), jobs[i].out.data);
  }
}

void HybridExecutor::observe_disk(std::span<const ExpertRequest> requests, double seconds) {
  const size_t reads = std::ranges::count(requests, true, &ExpertRequest::was_read);
  if (reads > 0) splitter_of(requests[0]).observe_disk(reads, seconds);
}

}  // namespace spillway
