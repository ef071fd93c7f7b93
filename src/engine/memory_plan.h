#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "engine/options.h"

namespace spillway {

// What a model costs, in bytes.
struct Footprint {
  uint64_t process = 0;       // code, tokenizer and the like, with a margin
  uint64_t process_peak = 0;  // the most that the process has held so far
  uint64_t weights = 0;       // resident ones
  std::function<uint64_t(size_t chunk)> workspace;
  uint64_t min_expert_cache = 0;
  uint64_t max_expert_cache = 0;
  uint64_t fixed_state = 0;  // of one sequence
  uint64_t state_page = 0;
  size_t model_context = 0;

  // One conversation of this many tokens, with its snapshots.
  uint64_t state(size_t tokens) const;
};

// How a budget is spent.
struct MemoryPlan {
  uint64_t budget = 0;
  uint64_t process = 0;
  uint64_t weights = 0;
  uint64_t workspace = 0;
  // The rest. The expert cache has whatever of it that sequences are not using.
  uint64_t shared = 0;
  size_t prefill_chunk = 0;
  size_t context = 0;
};

// The smallest budget, in whole MiB, that holds a context. It allows for the few pages by which
// the process's own size differs from run to run.
uint64_t needed_mib(const Footprint& footprint, const EngineOptions& options, size_t context);

// Throws, saying how much is needed, if the budget is too small.
MemoryPlan plan_memory(const Footprint& footprint, const EngineOptions& options, uint64_t budget);

}  // namespace spillway
