#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "cli/command.h"
#include "engine/reuse/state_folder.h"
#include "engine/setup.h"

namespace spillway::cli {

// What `chat` and `serve` keep on disk.
struct StateFlags {
  bool keep_private = false;
  std::optional<uint64_t> size;

  std::vector<Flag> flags();

  // Null if nothing is to be kept, or, with a warning, if nothing can be.
  std::unique_ptr<StateFolder> open(const Checkpoint& checkpoint, const Setup& setup) const;
};

}  // namespace spillway::cli
