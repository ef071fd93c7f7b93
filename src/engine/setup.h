#pragma once

#include <cstddef>
#include <memory>

#include "checkpoint/checkpoint.h"
#include "engine/memory_plan.h"
#include "models/model.h"

namespace spillway {

// Everything that is decided before any weight is read, from the headers and the machine.
struct Setup {
  Setup(const Checkpoint& checkpoint, const EngineOptions& given);

  // What the expert cache may hold while sequences hold `state_bytes`.
  uint64_t expert_cache_bytes(uint64_t state_bytes) const;

  EngineOptions options;
  const File& largest_file;
  size_t threads;
  std::unique_ptr<Device> device;
  Model model;
  Footprint footprint;
  MemoryPlan plan;
  ReadMethod read_method;
};

}  // namespace spillway
