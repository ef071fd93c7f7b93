#include "engine/planning/footprint.h"

#include <malloc.h>

#include <algorithm>

#include "base/byte_size.h"
#include "base/machine.h"
#include "models/loading/converter.h"

namespace spillway {
namespace {

constexpr size_t kStateCopies = 1 + Footprint::kSnapshotsPerSequence;
// For what is not planned item by item: code not yet paged in, stacks, prompts and the sampler.
constexpr uint64_t kProcessMargin = 24 * kMiB;
// A GPU's driver loads each kernel when it first runs, and keeps the graphs of launches.
constexpr uint64_t kDriverMargin = 128 * kMiB;

// What a device holds whether or not it has a stage.
Footprint of_device(const Model& model, const DeviceTraits& device, const CacheShape& cache) {
  const uint64_t results = ExpertPool::results_bytes(model.experts(), device);
  const uint64_t fixed = device.overhead_bytes + round_up(results, device.allocation_unit);
  return {.workspace = [fixed](size_t /*chunk*/) { return fixed; },
          .min_expert_cache = cache.min_bytes(),
          .max_expert_cache = cache.max_bytes(),
          .model_context = model.context()};
}

void add_workspace(Footprint& footprint, const std::function<uint64_t(size_t)>& more) {
  footprint.workspace = [more, rest = footprint.workspace](size_t chunk) {
    return rest(chunk) + more(chunk);
  };
}

// `bytes` is the cost of one that takes this many rows.
void add_step_workspaces(Footprint& footprint, const EngineOptions& options,
                         const std::function<uint64_t(size_t rows)>& bytes) {
  const uint64_t side = options.parallel > 1 ? bytes(kDecodeRows) : 0;
  add_workspace(footprint, [side, bytes](size_t chunk) { return bytes(chunk) + side; });
}

void add_stage(Footprint& footprint, const Stage& stage, const DeviceTraits& device,
               const EngineOptions& options) {
  const size_t unit = device.allocation_unit;
  footprint.weights = round_up(stage.weights.bytes(), unit);
  // Converting takes some room of its own.
  const auto saved_by = [&](Quantization dense) {
    return minus(footprint.weights,
                 round_up(stage.weights.bytes_with(dense), unit) + Converter::kBytes);
  };
  footprint.saved_by_int8 = saved_by(Quantization::kInt8);
  footprint.saved_by_int4 = saved_by(Quantization::kInt4);
  footprint.recurrent_state = round_up(stage.state.recurrent_bytes(), unit);
  footprint.pages_per_block = StatePool::pages_per_block(stage.state, unit);
  footprint.state_block = round_up(footprint.pages_per_block * stage.state.page_bytes(), unit);
  add_step_workspaces(footprint, options,
                      [shape = stage.shape, device, parallel = options.parallel](size_t rows) {
                        return Workspace::device_bytes(shape, rows, parallel, device);
                      });
}

}  // namespace

uint64_t Footprint::state(size_t tokens) const {
  const size_t pages = ceil_div(tokens, kPageTokens) + kStateCopies - 1;
  return kStateCopies * recurrent_state + ceil_div(pages, pages_per_block) * state_block;
}

size_t Footprint::tokens_within(uint64_t bytes) const {
  if (state_block == 0) return model_context;
  const size_t pages = (bytes - kStateCopies * recurrent_state) / state_block * pages_per_block;
  return (pages - (kStateCopies - 1)) * kPageTokens;
}

Footprint ram_footprint(const Model& model, const Hardware& hardware,
                        const EngineOptions& options) {
  const ExpertCatalog& experts = model.experts();
  Footprint footprint = of_device(model, hardware.cpu->traits(), RamCache::shape(experts));
  if (!hardware.gpu_info || model.stages().size() > 1) {
    add_stage(footprint, model.stages().front(), hardware.cpu->traits(), options);
  }
  uint64_t staging = 0;
  for (const Stage& stage : model.stages()) {
    staging = std::max(staging, stage.weights.staging_bytes());
    add_step_workspaces(footprint, options, [shape = stage.shape](size_t rows) {
      return Workspace::host_bytes(shape, rows);
    });
  }
  const uint64_t tables = RamCache::overhead_bytes(experts) + staging +
                          (hardware.gpu_info ? HybridExecutor::host_bytes(experts) : 0);
  add_workspace(footprint, [tables](size_t /*chunk*/) { return tables; });
  if (hardware.gpu_info) {
    add_workspace(footprint, [mode = options.misses, hidden = experts.hidden()](size_t chunk) {
      return HybridExecutor::batch_bytes(mode, max_batch_rows(chunk), hidden);
    });
  }

  malloc_trim(0);  // parsing leaves much that is free but still resident
  const ProcessMemory process = process_memory();
  footprint.process = process.resident + kProcessMargin + options.set_aside +
                      (hardware.gpu_info ? kDriverMargin : 0);
  footprint.process_peak = process.peak;
  return footprint;
}

Footprint vram_footprint(const Model& model, const GpuInfo& gpu_info,
                         const EngineOptions& options) {
  const Stage& stage = model.main_stage();
  Footprint footprint = of_device(
      model, gpu_info.traits,
      VramCache::shape(model.experts(), stage.first_routed_layer, gpu_info.traits.allocation_unit));
  add_stage(footprint, stage, gpu_info.traits, options);
  const uint64_t table =
      round_up(ExpertTable::device_bytes(model.experts().size()), gpu_info.traits.allocation_unit);
  add_workspace(footprint, [table](size_t /*chunk*/) { return table; });
  return footprint;
}

}  // namespace spillway
