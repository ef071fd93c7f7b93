#pragma once

#include <filesystem>

#include "batch/instructions.h"
#include "batch/items.h"

namespace spillway::batch {

struct JobSpec {
  Input input;
  Instructions instructions;
  std::filesystem::path output;
};

}  // namespace spillway::batch
