#pragma once

#include <cstdint>
#include <filesystem>

#include "base/progress.h"
#include "bench/synth/recipe.h"

namespace spillway::synth {

// Writes a safetensors folder or a GGUF file, and returns its size. `path` must not exist, and does
// only once the checkpoint is whole. `progress` may throw to give up, which leaves nothing behind.
uint64_t write_checkpoint(const Recipe& recipe, const std::filesystem::path& path, uint64_t seed,
                          const Progress& progress = {});

}  // namespace spillway::synth
