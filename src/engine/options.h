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

inline constexpr size_t kMaxStreams = 64;
// One more token would make a step that the experts take for a prompt.
inline constexpr size_t kMaxDraft = 14;
// With several streams there is a second workspace, of this many rows, for the steps that run in a
// long one's pauses.
inline constexpr size_t kSideRows = 256;

// Many prompts, for none of which anybody waits, so memory goes to sharing passes over the experts.
struct BulkWork {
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
  LookAheadMode look_ahead = LookAheadMode::kAuto;
  std::optional<size_t> draft = 0;           // tokens to guess before each step of an answer
  Quantization dense = Quantization::kNone;  // of the resident matrices
  bool reference = false;                    // F32 activations and caches
  size_t streams = 1;      // sequences that may grow at the same time; at most kMaxStreams
  bool resizable = false;  // whether the RAM budget may later be raised
  uint64_t set_aside = 0;  // of the RAM budget, for what the caller will allocate
  std::optional<BulkWork> bulk;

  // Where the experts' usage is kept from run to run, if anywhere.
  std::filesystem::path usage_file;
  bool save_usage = true;

  DeviceChoice device = DeviceChoice::kAuto;
  // Throws an Error that says why if there is no GPU. Without it, none is looked for.
  std::function<std::unique_ptr<Accelerator>(bool reference)> open_gpu;
};

}  // namespace spillway
