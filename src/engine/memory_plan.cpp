#include "engine/memory_plan.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "base/error.h"
#include "device/operands.h"

namespace spillway {
namespace {

// The sequence, its snapshot, and the next snapshot while that is being taken.
constexpr size_t kStateCopies = 3;
constexpr size_t kLeastContext = 1024;
constexpr size_t kLeastChunk = 64;
// Each chunk is a pass over the experts. From RAM that soon stops mattering; from disk it does not.
constexpr size_t kChunkFromRam = 2048;
constexpr size_t kChunkFromDisk = 16384;
// The part of the spare memory that a longer chunk may take from the expert cache.
constexpr uint64_t kChunkShare = 8;

size_t wanted_context(const Footprint& footprint, const EngineOptions& options) {
  return options.context.value_or(footprint.model_context);
}

size_t least_chunk(const Footprint& footprint, const EngineOptions& options) {
  return std::min(options.prefill_chunk.value_or(kLeastChunk), wanted_context(footprint, options));
}

uint64_t least_budget(const Footprint& footprint, const EngineOptions& options, size_t context) {
  return footprint.process + footprint.weights +
         footprint.workspace(least_chunk(footprint, options)) + footprint.min_expert_cache +
         footprint.state(context);
}

size_t choose_chunk(const Footprint& footprint, const EngineOptions& options, uint64_t spare) {
  const size_t least = least_chunk(footprint, options);
  if (options.prefill_chunk) return least;
  const bool fits = spare >= footprint.max_expert_cache + footprint.workspace(kChunkFromRam);
  size_t chunk =
      std::min(fits ? kChunkFromRam : kChunkFromDisk, wanted_context(footprint, options));
  const uint64_t allowed = footprint.workspace(least) + spare / kChunkShare;
  while (chunk > least && footprint.workspace(chunk) > allowed) chunk = std::max(chunk / 2, least);
  return chunk;
}

}  // namespace

uint64_t Footprint::state(size_t tokens) const {
  // A snapshot keeps its own copy of the page in which it ends.
  const size_t pages = ceil_div(tokens, kPageTokens) + kStateCopies - 1;
  return kStateCopies * fixed_state + pages * state_page;
}

uint64_t needed_mib(const Footprint& footprint, const EngineOptions& options, size_t context) {
  const uint64_t least = least_budget(footprint, options, context);
  return ceil_div(std::max(least, footprint.process_peak), kMiB) + 2;
}

MemoryPlan plan_memory(const Footprint& footprint, const EngineOptions& options, uint64_t budget) {
  const size_t wanted = wanted_context(footprint, options);
  if (wanted > footprint.model_context) {
    throw Error("--context {} is more than the model's {} tokens; lower it", wanted,
                footprint.model_context);
  }
  const size_t least_context = options.context.value_or(std::min(wanted, kLeastContext));
  const uint64_t least = least_budget(footprint, options, least_context);
  if (budget < std::max(least, footprint.process_peak)) {
    throw Error("{} of RAM is too little for it with {} tokens of context; it needs --ram {}M{}",
                format_bytes(budget), least_context, needed_mib(footprint, options, least_context),
                options.ram ? "" : ", so close other programs");
  }

  MemoryPlan plan{.budget = budget, .process = footprint.process, .weights = footprint.weights};
  plan.prefill_chunk = choose_chunk(footprint, options, budget - least);
  plan.workspace = footprint.workspace(plan.prefill_chunk);
  plan.shared = budget - plan.process - plan.weights - plan.workspace;
  plan.context = wanted;
  if (footprint.state_page > 0) {
    const uint64_t room = plan.shared - footprint.min_expert_cache - footprint.state(0);
    plan.context = std::min<uint64_t>(wanted, room / footprint.state_page * kPageTokens);
  }
  return plan;
}

}  // namespace spillway
