#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/forecast/roofline.h"
#include "checkpoint/checkpoint.h"
#include "engine/planning/memory_plan.h"

namespace spillway {

// Another machine's rates, in bytes a second. Its memories are the options' budgets.
struct WhatIf {
  std::optional<uint64_t> ram_rate;
  std::optional<uint64_t> disk_rate;
  std::optional<uint64_t> vram_rate;
  std::optional<uint64_t> link_rate;
  const File* disk_sample = nullptr;  // as Setup takes it
};

// What running a model would be like, from its headers and a few quick measurements.
struct Forecast {
  std::string family;
  std::string devices;
  bool imagined_gpu = false;
  size_t cpu_layers = 0;
  size_t threads = 0;
  std::string_view reads;  // how the disk is read
  MemoryPlan memory;
  size_t model_context = 0;
  uint64_t state_bytes_per_token = 0;
  uint64_t saved_by_int4 = 0;  // of the resident weights in RAM

  size_t experts = 0;  // routed ones, in all layers
  uint64_t expert_bytes = 0;
  uint64_t saved_by_packing = 0;  // of those
  // The shares of them that each cache can hold when a conversation starts.
  double ram_share = 1;
  double vram_share = 0;

  // For a generated token at a short context. Routing is taken to be uniform, which is the worst
  // case: real text reuses experts more, and so reads less from disk.
  Traffic traffic;
  MachineRates rates;
  Limit decode;

  size_t prompt = 0;  // the tokens that `prefill` is for
  Limit prefill;
  std::optional<Limit> chunk_limit;  // for a whole chunk, where every layer is on a GPU
};

// Under --device auto, a --vram that this machine does not have is an imagined GPU. Throws as
// Engine would if the model cannot run.
Forecast make_forecast(const Checkpoint& checkpoint, const EngineOptions& options,
                       const WhatIf& what_if);

}  // namespace spillway
