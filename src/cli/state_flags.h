#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "engine/engine.h"
#include "engine/prefix_cache/state_folder.h"

namespace spillway::cli {

// What `chat` and `serve` keep on disk.
struct StateFlags {
  bool keep_private = false;
  std::optional<uint64_t> size;

  std::vector<Flag> flags();

  // Null if nothing is to be kept, or, with a warning, if nothing can be. `model` is as the
  // user gave it.
  std::unique_ptr<StateFolder> open(const std::string& model, Engine& engine) const;
};

}  // namespace spillway::cli
