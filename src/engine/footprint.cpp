#include "engine/footprint.h"

#include <malloc.h>

#include "base/byte_size.h"
#include "base/machine.h"

namespace spillway {
namespace {

// The sequence, its snapshot, and the next snapshot while that is being taken. A snapshot keeps its
// own copy of the page in which it ends.
constexpr size_t kStateCopies = 3;
// For what is not planned item by item: code not yet paged in, stacks, prompts and the sampler.
constexpr uint64_t kProcessMargin = 24 * kMiB;
// A GPU's driver loads each kernel when it first runs.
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

void add_stage(Footprint& footprint, const Stage& stage, const DeviceTraits& device) {
  const size_t unit = device.allocation_unit;
  footprint.weights = round_up(stage.weights.bytes(), unit);
  footprint.fixed_state = round_up(stage.state.fixed_bytes(), unit);
  footprint.pages_per_block = StatePool::pages_per_block(stage.state, unit);
  footprint.state_block = round_up(footprint.pages_per_block * stage.state.page_bytes(), unit);
  add_workspace(footprint, [shape = stage.shape, device](size_t chunk) {
    return Workspace::device_bytes(shape, chunk, device);
  });
}

}  // namespace

uint64_t Footprint::state(size_t tokens) const {
  const size_t pages = ceil_div(tokens, kPageTokens) + kStateCopies - 1;
  return kStateCopies * fixed_state + ceil_div(pages, pages_per_block) * state_block;
}

size_t Footprint::tokens_within(uint64_t bytes) const {
  if (state_block == 0) return model_context;
  const size_t pages = (bytes - kStateCopies * fixed_state) / state_block * pages_per_block;
  return (pages - (kStateCopies - 1)) * kPageTokens;
}

Footprint ram_footprint(const Model& model, const Hardware& hardware) {
  const ExpertCatalog& experts = model.experts();
  Footprint footprint = of_device(model, hardware.cpu->traits(), RamCache::shape(experts));
  if (!hardware.card || model.stages().size() > 1) {
    add_stage(footprint, model.stages().front(), hardware.cpu->traits());
  }
  for (const Stage& stage : model.stages()) {
    add_workspace(footprint, [shape = stage.shape](size_t chunk) {
      return Workspace::host_bytes(shape, chunk);
    });
  }
  const uint64_t tables = RamCache::overhead_bytes(experts) + Weights::kStagingBytes +
                          (hardware.card ? GpuLanes::host_bytes(experts) : 0);
  add_workspace(footprint, [tables](size_t /*chunk*/) { return tables; });

  malloc_trim(0);  // parsing leaves much that is free but still resident
  const ProcessMemory process = process_memory();
  footprint.process = process.resident + kProcessMargin + (hardware.card ? kDriverMargin : 0);
  footprint.process_peak = process.peak;
  return footprint;
}

Footprint vram_footprint(const Model& model, const Card& card) {
  const Stage& stage = model.main_stage();
  Footprint footprint = of_device(
      model, card.traits,
      VramCache::shape(model.experts(), stage.first_routed_layer, card.traits.allocation_unit));
  add_stage(footprint, stage, card.traits);
  return footprint;
}

}  // namespace spillway
