#pragma once

#include <cstdint>
#include <filesystem>

#include "base/progress.h"
#include "bench/synth/recipe.h"

namespace spillway::synth {

struct Written {
  size_t tensors = 0;
  uint64_t bytes = 0;
  uint64_t disk_bytes = 0;  // without the holes
};

// Writes a folder or a GGUF file. `path` must not exist, and does only once the checkpoint is
// whole. `progress` may throw to give up, which leaves nothing behind.
Written write_checkpoint(const Recipe& recipe, const std::filesystem::path& path, uint64_t seed,
                         Holes holes = Holes::kNone, const Progress& progress = {});

}  // namespace spillway::synth
