#include "engine/setup.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/machine.h"
#include "device/cpu/cpu_device.h"
#include "experts/io/probe.h"

namespace spillway {
namespace {

// For what is not planned item by item: code not yet paged in, stacks, prompts and the sampler.
constexpr uint64_t kProcessMargin = 24 * kMiB;

const File& largest(const Checkpoint& checkpoint) {
  return **std::ranges::max_element(checkpoint.files(), {},
                                    [](const auto& file) { return file->size(); });
}

Footprint measure(const Model& model, const Device& device) {
  malloc_trim(0);  // parsing leaves much that is free but still resident
  const ProcessMemory process = process_memory();
  const uint64_t working = device.overhead_bytes() + ExpertPool::overhead_bytes(model.experts()) +
                           Weights::kStagingBytes;
  return {
      .process = process.resident + kProcessMargin,
      .process_peak = process.peak,
      .weights = model.resident_bytes(),
      .workspace = [working, shape = model.shape()](
                       size_t chunk) { return working + Workspace::bytes(shape, chunk); },
      .min_expert_cache = RamCache::min_bytes(model.experts()),
      .max_expert_cache = RamCache::max_bytes(model.experts()),
      .fixed_state = model.state().fixed_bytes(),
      .state_page = model.state().page_bytes(),
      .model_context = model.context(),
  };
}

// Leaves a reserve for the page cache and for other programs to grow into.
uint64_t default_budget(uint64_t within_reach) {
  const uint64_t reserve = std::clamp(within_reach / 10, 256 * kMiB, 4 * kGiB);
  return within_reach - std::min(reserve, within_reach);
}

MemoryPlan plan_for(const Checkpoint& checkpoint, const Footprint& footprint,
                    const EngineOptions& options) {
  const uint64_t within_reach = available_memory() + process_memory().resident;
  MemoryPlan plan;
  try {
    plan = plan_memory(footprint, options, options.ram.value_or(default_budget(within_reach)));
  } catch (const Error& error) {
    throw Error("{}: {}", checkpoint.path().string(), error.what());
  }
  const uint64_t soon_used =
      plan.budget - plan.shared + std::min(plan.shared, footprint.max_expert_cache);
  if (soon_used > within_reach) {
    spdlog::warn("only {} of RAM is available, so --ram {} may make the machine swap",
                 format_bytes(within_reach), format_bytes(plan.budget));
  }
  return plan;
}

}  // namespace

Setup::Setup(const Checkpoint& checkpoint, const EngineOptions& given)
    : options(given),
      largest_file(largest(checkpoint)),
      threads(options.threads.value_or(usable_cores())),
      device(std::make_unique<cpu::CpuDevice>(threads, options.reference)),
      model(checkpoint, *device),
      footprint(measure(model, *device)),
      plan(plan_for(checkpoint, footprint, options)),
      read_method(choose_read_method(largest_file, options.reads)) {
  if (const auto warning = storage_warning(largest_file.path())) spdlog::warn("{}", *warning);
}

uint64_t Setup::expert_cache_bytes(uint64_t state_bytes) const {
  if (state_bytes + footprint.min_expert_cache > plan.shared) {
    throw Error("sequences need {}, more than the RAM budget has left; raise --ram",
                format_bytes(state_bytes));
  }
  return std::min(plan.shared - state_bytes, footprint.max_expert_cache);
}

}  // namespace spillway
