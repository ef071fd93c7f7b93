#include "engine/planning/memory_plan.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "base/error.h"

namespace spillway {
namespace {

constexpr size_t kLeastContext = 1024;
constexpr size_t kLeastChunk = 64;
// Each chunk is a pass over the experts. Where they are at hand that soon stops mattering; where
// they come from disk or over PCIe it does not.
constexpr size_t kChunkInPlace = 2048;
// A GPU's kernels take 128 tokens at a time, of which 2,048 would give each of 256 experts half.
constexpr size_t kChunkInVram = 8192;
constexpr size_t kChunkStreamed = 16384;
// A layer is left on the CPU rather than leave a GPU less room than for these.
constexpr size_t kAssuredContext = 16384;
constexpr size_t kAssuredChunk = 4096;
constexpr size_t kAssuredDenseChunk = 1024;
// The part of the spare memory that a longer chunk may take from the expert cache.
constexpr uint64_t kChunkShare = 8;
// A kill loses the pass under way, and past this there is little of the disk's time left to save.
constexpr size_t kOfflineChunk = 32768;
// Half of the margin in a footprint. Most growth is code that was paged in sooner, which that
// margin is for.
constexpr uint64_t kMostGrowthDiscounted = 12 * kMiB;

size_t wanted_context(const Footprint& footprint, const EngineOptions& options) {
  return options.context.value_or(footprint.model_context);
}

size_t least_context(const Footprint& footprint, const EngineOptions& options) {
  return options.context.value_or(std::min(footprint.model_context, kLeastContext));
}

size_t least_chunk(const Footprint& footprint, const EngineOptions& options) {
  const size_t chunk = options.prefill_chunk.value_or(kLeastChunk);
  return options.offline ? chunk : std::min(chunk, wanted_context(footprint, options));
}

uint64_t spare_bytes(const MemorySpec& memory, const EngineOptions& options) {
  const Footprint& footprint = memory.footprint;
  return memory.budget - least_budget(footprint, options, least_context(footprint, options));
}

bool holds_all_experts(const MemorySpec& memory, const EngineOptions& options, size_t chunk) {
  const Footprint& footprint = memory.footprint;
  return spare_bytes(memory, options) >= footprint.max_expert_cache + footprint.workspace(chunk);
}

size_t affordable_chunk(const MemorySpec& memory, const EngineOptions& options, size_t chunk) {
  const Footprint& footprint = memory.footprint;
  const size_t least = least_chunk(footprint, options);
  const uint64_t allowed = footprint.workspace(least) + spare_bytes(memory, options) / kChunkShare;
  while (chunk > least && footprint.workspace(chunk) > allowed) chunk = std::max(chunk / 2, least);
  return chunk;
}

// What is left keeps the reads flowing, and holds the state of sequences that generate.
size_t offline_chunk(const MemorySpec& memory, const EngineOptions& options,
                     const OfflineWork& work) {
  const Footprint& footprint = memory.footprint;
  const size_t context = options.context.value_or(std::min(work.longest, footprint.model_context));
  const uint64_t spare = std::min(minus(memory.budget, least_budget(footprint, options, context)),
                                  spare_bytes(memory, options));
  const size_t least = least_chunk(footprint, options);
  const uint64_t allowed = footprint.workspace(least) + spare / 4 * (work.generates ? 1 : 3);
  size_t chunk = kOfflineChunk;
  while (chunk > least && footprint.workspace(chunk) > allowed) chunk -= kLeastChunk;
  return std::max(chunk, least);
}

size_t choose_chunk(const EngineOptions& options, const MemorySpec& ram,
                    const std::optional<MemorySpec>& vram) {
  if (options.prefill_chunk) return least_chunk(ram.footprint, options);
  const Footprint& model = ram.footprint;
  const EngineOptions on_gpu =
      assured_on_gpu(options, model.model_context, model.max_expert_cache > 0);
  const bool in_place = holds_all_experts(vram.value_or(ram), options, kChunkInPlace);
  size_t chunk = in_place ? kChunkInPlace : kChunkStreamed;
  if (vram && model.max_expert_cache > 0 && holds_all_experts(*vram, options, kChunkInVram))
    chunk = kChunkInVram;
  if (!options.offline) chunk = std::min(chunk, wanted_context(model, options));
  chunk = affordable_chunk(ram, options, chunk);
  if (vram) chunk = affordable_chunk(*vram, on_gpu, chunk);
  if (!options.offline || in_place) return chunk;

  size_t for_offline = offline_chunk(ram, options, *options.offline);
  if (vram) for_offline = std::min(for_offline, offline_chunk(*vram, on_gpu, *options.offline));
  return std::max(chunk, for_offline);
}

// Shortens the plan's context to what this memory allows.
BudgetSplit spend(const MemorySpec& memory, MemoryPlan& plan) {
  const Footprint& footprint = memory.footprint;
  const uint64_t workspace = footprint.workspace(plan.prefill_chunk);
  const uint64_t shared = memory.budget - footprint.process - footprint.weights - workspace;
  plan.context =
      std::min(plan.context, footprint.tokens_within(shared - footprint.min_expert_cache));
  return {memory.budget,
          footprint.process,
          footprint.weights,
          workspace,
          shared,
          footprint.min_expert_cache,
          footprint.max_expert_cache,
          std::min(shared - footprint.state(1), footprint.max_expert_cache)};
}

}  // namespace

void discount_growth(Footprint& footprint, const ProcessSize& earlier) {
  footprint.process -= std::min(minus(footprint.process, earlier.planned), kMostGrowthDiscounted);
  footprint.process_peak -=
      std::min(minus(footprint.process_peak, earlier.peak), kMostGrowthDiscounted);
}

uint64_t least_budget(const Footprint& footprint, const EngineOptions& options, size_t context) {
  return footprint.process + footprint.weights +
         footprint.workspace(least_chunk(footprint, options)) + footprint.min_expert_cache +
         footprint.state(context);
}

uint64_t needed_mib(const Footprint& footprint, const EngineOptions& options, size_t context) {
  const uint64_t least = least_budget(footprint, options, context);
  return ceil_div(std::max(least, footprint.process_peak), kMiB) + 2;
}

std::string dense_remedy(const MemorySpec& memory, const EngineOptions& options, size_t context,
                         std::string_view flag) {
  const auto needed = [&](uint64_t saved) {
    Footprint smaller = memory.footprint;
    smaller.weights -= saved;
    return needed_mib(smaller, options, context);
  };
  const uint64_t with_int4 = needed(memory.footprint.saved_by_int4);
  if (with_int4 == needed(0)) return "";
  if (needed(memory.footprint.saved_by_int8) * kMiB <= memory.budget) return ", or --dense int8";
  if (with_int4 * kMiB <= memory.budget) return ", or --dense int4";
  return fmt::format(", or --dense int4 with {} {}M", flag, with_int4);
}

EngineOptions assured_on_gpu(EngineOptions options, size_t model_context, bool has_experts) {
  options.context = options.context.value_or(std::min(model_context, kAssuredContext));
  options.prefill_chunk =
      options.prefill_chunk.value_or(has_experts ? kAssuredChunk : kAssuredDenseChunk);
  return options;
}

MemoryPlan plan_memory(const EngineOptions& options, const MemorySpec& ram,
                       const std::optional<MemorySpec>& vram) {
  const Footprint& footprint = ram.footprint;
  const size_t least = least_context(footprint, options);
  if (ram.budget < std::max(least_budget(footprint, options, least), footprint.process_peak)) {
    throw Error("{} of RAM is too little for it with {} tokens of context; it needs --ram {}M{}{}",
                format_bytes(ram.budget), least, needed_mib(footprint, options, least),
                options.ram ? "" : ", so close other programs",
                dense_remedy(ram, options, least, "--ram"));
  }
  MemoryPlan plan{.prefill_chunk = choose_chunk(options, ram, vram),
                  .context = wanted_context(footprint, options)};
  plan.ram = spend(ram, plan);
  if (vram) plan.vram = spend(*vram, plan);
  return plan;
}

MemoryPlan replan_memory(const MemoryPlan& plan, EngineOptions options, const MemorySpec& ram,
                         const std::optional<MemorySpec>& vram) {
  options.prefill_chunk = plan.prefill_chunk;
  if (vram) {
    const size_t least = least_context(vram->footprint, options);
    if (vram->budget < least_budget(vram->footprint, options, least)) {
      throw Error("{} of VRAM is too little for it with {} tokens of context; it needs --vram {}M",
                  format_bytes(vram->budget), least, needed_mib(vram->footprint, options, least));
    }
  }
  return plan_memory(options, ram, vram);
}

}  // namespace spillway
