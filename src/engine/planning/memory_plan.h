#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/options.h"
#include "engine/planning/footprint.h"

namespace spillway {

// One memory: what the model needs of it, and how much there is.
struct MemorySpec {
  Footprint footprint;
  uint64_t budget = 0;
};

// A footprint's two measured figures, which differ a little from run to run.
struct ProcessSize {
  uint64_t planned = 0;
  uint64_t peak = 0;
};

// How one budget is spent.
struct BudgetSplit {
  uint64_t budget = 0;
  uint64_t process = 0;
  uint64_t weights = 0;
  uint64_t workspace = 0;
  // The rest. The expert cache has whatever of it that sequences are not using.
  uint64_t shared = 0;
  uint64_t min_expert_cache = 0;
  uint64_t max_expert_cache = 0;
  uint64_t first_expert_cache = 0;  // when a conversation starts

  // Of the experts that this memory could hold, then.
  double cached_share() const {
    if (max_expert_cache == 0) return 1;
    return static_cast<double>(first_expert_cache) / static_cast<double>(max_expert_cache);
  }
};

struct MemoryPlan {
  BudgetSplit ram;
  std::optional<BudgetSplit> vram;
  size_t prefill_chunk = 0;
  size_t context = 0;
};

// Counts the process as no larger than it was in an earlier run of the same work, so that a budget
// that was enough then is enough now. Growth that the plan's margin cannot cover still counts.
void discount_growth(Footprint& footprint, const ProcessSize& earlier);

// The smallest budget that holds a context.
uint64_t least_budget(const Footprint& footprint, const EngineOptions& options, size_t context);
// The same in whole MiB, allowing for the few pages by which the process's own size differs from
// run to run.
uint64_t needed_mib(const Footprint& footprint, const EngineOptions& options, size_t context);
// For a memory that is too small: the --dense that would fit, or else what the smallest would
// need of `flag`, such as ", or --dense int8". Empty if --dense would not help.
std::string dense_remedy(const MemorySpec& memory, const EngineOptions& options, size_t context,
                         std::string_view flag);

// The options, with the context and chunk for which a GPU must have room before it takes a layer.
EngineOptions assured_on_gpu(EngineOptions options, size_t model_context, bool has_experts);

// Throws, saying how much is needed, if there is too little RAM. The VRAM must hold what is
// assured.
MemoryPlan plan_memory(const EngineOptions& options, const MemorySpec& ram,
                       const std::optional<MemorySpec>& vram = {});

// The plan for other budgets, once the workspaces exist. Throws as plan_memory does.
MemoryPlan replan_memory(const MemoryPlan& plan, EngineOptions options, const MemorySpec& ram,
                         const std::optional<MemorySpec>& vram);

}  // namespace spillway
