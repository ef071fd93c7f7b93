#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "device/accelerator.h"
#include "experts/modes.h"

namespace spillway {

enum class DeviceChoice : uint8_t { kAuto, kCpu, kGpu };

// What is left unset is chosen from the model and the machine.
struct EngineOptions {
  std::optional<uint64_t> ram;   // bounds the resident size of the whole process
  std::optional<uint64_t> vram;  // bounds all that it allocates on the GPU
  std::optional<size_t> threads;
  std::optional<size_t> context;
  std::optional<size_t> prefill_chunk;
  ReadMode reads = ReadMode::kAuto;
  MissMode misses = MissMode::kAuto;
  bool reference = false;  // F32 activations and caches

  DeviceChoice device = DeviceChoice::kAuto;
  // Throws an Error that says why if there is no GPU. Without it, none is looked for.
  std::function<std::unique_ptr<Accelerator>(bool reference)> open_gpu;
};

}  // namespace spillway
