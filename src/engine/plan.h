#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "checkpoint/checkpoint.h"
#include "engine/memory_plan.h"

namespace spillway {

// What running a model here would be like, from its headers and two quick measurements.
struct Plan {
  std::string family;
  size_t threads = 0;
  std::string_view reads;  // how the disk is read
  MemoryPlan memory;
  size_t model_context = 0;
  uint64_t state_bytes_per_token = 0;

  size_t experts = 0;  // routed ones, in all layers
  uint64_t expert_bytes = 0;
  uint64_t expert_cache_bytes = 0;  // when a conversation starts
  double cached_share = 1;

  // For a generated token at a short context. Routing is taken to be uniform, which is the worst
  // case: real text reuses experts more, and so reads less from disk.
  uint64_t ram_bytes_per_token = 0;
  uint64_t disk_bytes_per_token = 0;
  double ram_rate = 0;  // bytes a second
  double disk_rate = 0;
  double decode_tps = 0;        // if each is busy in turn, at those rates
  std::string_view limited_by;  // "RAM" or "disk"
};

// Throws as Engine would if the model cannot run.
Plan make_plan(const Checkpoint& checkpoint, const EngineOptions& options);

}  // namespace spillway
