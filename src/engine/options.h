#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "experts/read_mode.h"

namespace spillway {

// What is left unset is chosen from the model and the machine.
struct EngineOptions {
  std::optional<uint64_t> ram;  // bounds the resident size of the whole process
  std::optional<size_t> threads;
  std::optional<size_t> context;
  std::optional<size_t> prefill_chunk;
  ReadMode reads = ReadMode::kAuto;
  bool reference = false;  // F32 activations and caches
};

}  // namespace spillway
