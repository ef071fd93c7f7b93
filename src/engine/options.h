#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "device/accelerator.h"
#include "experts/modes.h"
#include "formats/quantize.h"

namespace spillway {

enum class DeviceChoice : uint8_t { kAuto, kCpu, kGpu };

inline constexpr size_t kMaxParallel = 64;
// The most that --draft may force, and the deepest that a draft head goes.
inline constexpr size_t kMaxDraft = 14;
// With `parallel` above 1 there is a second workspace, of this many rows, for the decode batches
// that run between the blocks of a prefill.
inline constexpr size_t kDecodeRows = 256;

// Many prompts, for none of which anybody waits, so memory goes to sharing passes over the experts.
struct OfflineWork {
  bool generates = false;  // or only scores, which needs no state for each prompt
  size_t longest = 0;      // in tokens: the sequence for which to leave room
};

// What is left unset is chosen from the model and the machine.
struct EngineOptions {
  std::optional<uint64_t> ram;   // bounds the resident size of the whole process
  std::optional<uint64_t> vram;  // bounds all that it allocates on the GPU
  std::optional<size_t> threads;
  std::optional<size_t> context;
  std::optional<size_t> prefill_chunk;
  ReadMode reads = ReadMode::kAuto;
  MissMode misses = MissMode::kAuto;
  PrefetchMode prefetch = PrefetchMode::kAuto;
  std::optional<size_t> draft = 0;           // draft tokens for each answer; unset is auto
  Quantization dense = Quantization::kNone;  // of the resident matrices
  bool reference = false;                    // F32 activations and caches
  KvType kv = KvType::kFloat;
  size_t parallel = 1;     // sequences that may grow at the same time; at most kMaxParallel
  bool resizable = false;  // whether the RAM budget may later be raised
  uint64_t set_aside = 0;  // of the RAM budget, for what the caller will allocate
  std::optional<OfflineWork> offline;

  // Where the experts' usage is kept from run to run, if anywhere.
  std::filesystem::path usage_file;
  bool save_usage = true;

  DeviceChoice device = DeviceChoice::kAuto;
  // Throws an Error that says why if there is no GPU. Without it, none is looked for.
  std::function<std::unique_ptr<Accelerator>(bool reference)> open_gpu;
};

}  // namespace spillway
