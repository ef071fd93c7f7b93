#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "engine/planning/hardware.h"
#include "models/model.h"

namespace spillway {

// What a model costs in one memory, in bytes.
struct Footprint {
  // A sequence has room for its last snapshot, and for the next while that is being taken. Each
  // keeps its own copy of the page in which it ends.
  static constexpr size_t kSnapshotsPerSequence = 2;

  uint64_t process = 0;       // code, tokenizer and the like, with a margin
  uint64_t process_peak = 0;  // the most that the process has held so far
  uint64_t weights = 0;       // resident ones
  std::function<uint64_t(size_t chunk)> workspace;
  uint64_t min_expert_cache = 0;
  uint64_t max_expert_cache = 0;
  uint64_t recurrent_state = 0;  // of one sequence
  uint64_t state_block = 0;      // the pages that are allocated together
  size_t pages_per_block = 1;
  size_t model_context = 0;
  // What --dense int8 and --dense int4 would save.
  uint64_t saved_by_int8 = 0;
  uint64_t saved_by_int4 = 0;

  // One conversation of this many tokens, with its snapshots; and the longest that fits.
  uint64_t state(size_t tokens) const;
  size_t tokens_within(uint64_t bytes) const;
};

// The most rows that a batch has, with this prefill chunk.
inline size_t max_batch_rows(size_t chunk) { return std::max(chunk, kDecodeRows); }

// Where there is a GPU, the model's main stage is on it.
Footprint ram_footprint(const Model& model, const Hardware& hardware, const EngineOptions& options);
Footprint vram_footprint(const Model& model, const GpuInfo& gpu_info, const EngineOptions& options);

}  // namespace spillway
